/* Between attempts: waits for the other nodes, and finds out whose turn it is to decide. */
#include <string.h>

#include "journal/merge.h"
#include "os/clock.h"
#include "supervise/action.h"
#include "supervise/nodes.h"

static const double usual_limit = 1800, quiet_seconds = 3, quiet_for_the_living = 15;
enum { MOST_NAMED = 4 };

typedef struct {
    tg_run *run;
    const tg_news *news;
    tg_agreement accord;
    tg_signal stop;
    int stops;
    double began, missed; /* when the meeting did; since when a node has been missing, or 0 */
} meeting;

/* Our own word on how the run ends, since no decider can give one. */
static tg_meeting leave(meeting *self, tg_run_state state, int64_t exit_code, const char *reason) {
    tg_decision *decision = &self->run->nodes->decision;
    *decision = (tg_decision){.state = state, .exit_code = exit_code};
    TG_FORMAT(decision->plan.reason, "%s", reason);
    return TG_MEETING_DECIDED;
}

static tg_meeting leave_stopped(meeting *self) {
    char reason[64];
    TG_FORMAT(reason, "stopped by %s", tg_signal_name(self->stop));
    return leave(self, TG_RUN_INTERRUPTED, tg_signal_exit_code(self->stop), reason);
}

/* Makes our record of the last attempt that of all nodes. */
static tg_attempt *gather(meeting *self, int node) {
    const tg_peers *company = &self->news->company;
    tg_history *history = self->run->history;
    tg_attempt *attempt = tg_history_last(history);
    for (const tg_peer *peer = company->peers; peer < company->peers + company->count; peer++) {
        if (peer->post.round != self->run->nodes->post->round)
            continue;
        tg_merge_node_status(attempt, &peer->post);
        for (int i = 0; i < history->trial_count; i++)
            if (peer->post.effects >> i & 1)
                history->trials[i].effect = TG_EFFECT_TAKEN;
    }
    const char *host = company->peers[node].post.job_host;
    attempt->node = node;
    attempt->node_blamed = node == self->accord.blamed;
    TG_FORMAT(attempt->host, "%s", host[0] ? host : "?");
    return attempt;
}

/* What our own ranks made of it, a lost connection or a hang, is no cause. */
static void record_loss(meeting *self, int node) {
    tg_attempt *attempt = tg_history_last(self->run->history);
    if (!attempt || attempt->host[0])
        return;
    self->accord.blamed = node;
    gather(self, node);
    attempt->node_lost = true;
    attempt->outcome = (tg_outcome){.ended = TG_ENDED_INTERRUPTED,
                                    .phase = attempt->outcome.phase,
                                    .last_step = attempt->outcome.last_step,
                                    .seconds = attempt->outcome.seconds - attempt->outcome.silent_seconds};
    tg_run_record(self->run, TG_RECORD_OUTCOME);
}

static void take_blame_of_ranks(meeting *self, tg_outcome *outcome) {
    const tg_agreement *accord = &self->accord;
    if (accord->ending == TG_ENDING_HANG || accord->blame.kind == TG_BLAME_STUCK)
        outcome->ended = TG_ENDED_HANG;
    int64_t exit_code = outcome->blame.rank == accord->blame.rank ? outcome->blame.exit_code : 0;
    outcome->blame = accord->blame;
    outcome->blame.exit_code = exit_code;
}

static tg_meeting decide(meeting *self, bool ran, tg_attempt_result *result) {
    tg_run *run = self->run;
    const tg_peers *company = &self->news->company;
    const tg_agreement *accord = &self->accord;
    for (const tg_peer *peer = company->peers; peer < company->peers + company->count; peer++) {
        run->mailbox.stop_requested |= accord->stopping && peer->post.stop_requested;
        while (run->history->attempt_count < peer->post.attempt && tg_history_add_attempt(run->history))
            tg_history_last(run->history)->outcome.ended = TG_ENDED_INTERRUPTED;
    }
    if (accord->ending == TG_ENDING_LOST && accord->blamed >= 0)
        record_loss(self, accord->blamed);
    /* A failure from before this supervisor's time is not held against a run that the user has resumed. */
    bool concludes =
        accord->finished || accord->ending == TG_ENDING_REFUSED || (ran && accord->ending != TG_ENDING_LOST);
    if (!concludes || !run->history->attempt_count)
        return accord->stopping ? leave_stopped(self) : TG_MEETING_TAKE_UP;

    tg_outcome *outcome = &gather(self, company->self)->outcome;
    if (accord->finished)
        outcome->ended = TG_ENDED_FINISHED;
    else if (accord->ending <= TG_ENDING_HANG)
        take_blame_of_ranks(self, outcome);
    if (outcome->ended != TG_ENDED_HANG) {
        outcome->silent_seconds = 0;
        outcome->stuck[0] = '\0';
    }
    result->resume_failed = accord->ending == TG_ENDING_REFUSED;
    if (accord->stopping && !result->stop_asked && outcome->ended != TG_ENDED_INTERRUPTED) {
        result->stop_asked = true;
        result->stop = self->stop;
    }
    return TG_MEETING_CONCLUDE;
}

/* Returns how many they are, and leaves the first in `*first`. */
static int list_nodes(tg_text *text, const tg_peers *company, tg_node_standing standing, int *first) {
    int count = 0;
    for (int node = 0; node < company->count; node++) {
        if (tg_agreement_standing(company, node) != standing || ++count > MOST_NAMED)
            continue;
        *first = count == 1 ? node : *first;
        tg_text_add(text, "%s", count > 1 ? ", " : "");
        tg_nodes_name(text, company, node);
    }
    if (count > MOST_NAMED)
        tg_text_add(text, " and %d more", count - MOST_NAMED);
    return count;
}

static void tell_of_the_living(meeting *self) {
    const tg_peers *company = &self->news->company;
    char names[512];
    tg_text text = TG_TEXT(names);
    int first;
    if (list_nodes(&text, company, TG_STANDING_AT_WORK, &first)) {
        tg_run_notice(self->run, "the job has ended here; waiting for it to end on %s", names);
    } else if (self->accord.ready) {
        tg_nodes_name(&text, company, self->accord.decider);
        tg_run_notice(self->run, "waiting for %s, which decides how the run goes on", names);
    }
}

/* Returns whether we wait on; if not, it has said how the run ends. */
static bool await(meeting *self, double now) {
    tg_run *run = self->run;
    const tg_peers *company = &self->news->company;
    char names[512], reason[sizeof run->history->reason];
    tg_text text = TG_TEXT(names);
    int first = 0, missing = list_nodes(&text, company, TG_STANDING_MISSING, &first);
    bool is_stuck = !self->accord.ready && (missing || self->news->failing);
    if (self->stops > 1 || (self->accord.stopping && is_stuck)) {
        leave_stopped(self);
        return false;
    }
    self->missed = !is_stuck ? 0 : self->missed ? self->missed : now;
    if (!is_stuck) {
        if (now - self->began > quiet_for_the_living)
            tell_of_the_living(self);
        return true;
    }

    if (self->accord.finished && run->history->attempt_count &&
        now - self->missed > quiet_seconds) { /* only the store's emptying is left undone */
        gather(self, company->self)->outcome.ended = TG_ENDED_FINISHED;
        tg_run_record(run, TG_RECORD_OUTCOME);
        leave(self, TG_RUN_FINISHED, 0, "");
        return false;
    }
    double limit = tg_action_limit(run, usual_limit);
    bool is_new = !company->peers[first].post.life;
    if (self->news->failing)
        TG_FORMAT(reason, "the run folder, which we cannot use: %s", self->news->error.text);
    else if (is_new)
        TG_FORMAT(reason,
                  "%s to appear in %s. Every node needs that very folder as its --dir, on a file system that "
                  "they share (--nodes 1 runs alone)",
                  names, run->folder->path);
    else
        TG_FORMAT(reason, "%s to come back. The same command there, or `trainguard resume`, rejoins the run",
                  names);
    if (now - self->missed < limit) {
        if (now - self->began > quiet_seconds)
            tg_run_notice(run, "waiting up to %s (--wait-limit) for %s", tg_text_duration(limit).text,
                          reason);
        return true;
    }
    if (missing && run->nodes->post->ending && !tg_agreement_has_ended(company, first))
        record_loss(self, first);
    char words[sizeof reason];
    TG_FORMAT(words, "we waited %s for %s", tg_text_duration(limit).text, reason);
    leave(self, TG_RUN_INTERRUPTED, TG_EXIT_OWN_FAILURE, words);
    return false;
}

static bool finds_a_stranger(meeting *self) {
    const tg_peers *company = &self->news->company;
    for (int node = 0; node < company->count; node++) {
        if (!tg_agreement_is_heard(company, node) ||
            company->peers[node].post.run == self->run->nodes->post->run)
            continue;
        char reason[400];
        TG_FORMAT(
            reason,
            "nodes %d and %d are not of one run: their commands, their numbers of nodes or their paths to "
            "the run folder differ. Jobs that are separate need a --dir each, and --nodes 1",
            node < company->self ? node : company->self, node < company->self ? company->self : node);
        leave(self, TG_RUN_FAILED, TG_EXIT_OWN_FAILURE, reason);
        return true;
    }
    return false;
}

static void take_signals(meeting *self) {
    tg_run *run = self->run;
    tg_signals_settle();
    for (tg_input input; tg_mailbox_take(&run->mailbox, &input);) {
        if (input.kind != TG_INPUT_SIGNAL || !tg_machine_is_stop(input.signal))
            continue;
        self->stop = input.signal;
        self->stops++;
        run->nodes->post->stopping = true;
        run->nodes->post->stop_requested = run->mailbox.stop_requested;
        tg_exchange_send(run->nodes->exchange, true);
    }
}

tg_meeting tg_meeting_hold(tg_run *run, bool ran, tg_attempt_result *result) {
    meeting self = {.run = run,
                    .began = tg_clock_now(),
                    .stops = result->stop_asked,
                    .stop = result->stop_asked ? result->stop : TG_SIGNAL_TERMINATE};
    for (; !run->nodes->has_ended; tg_mailbox_wait(&run->mailbox, 0.1)) {
        take_signals(&self);
        const tg_news *news = self.news = tg_exchange_news(run->nodes->exchange);
        if (news->deposed) {
            /* The journal is the other's now. */
            run->nodes->has_ended = run->journal_failed = true;
            tg_file_close(&run->folder->journal.file);
            return leave(&self, TG_RUN_FAILED, TG_EXIT_OWN_FAILURE,
                         "another trainguard has taken this node's place in the run, so we ended our job");
        }
        if (news->decision) {
            tg_rounds_adopt(run, news->decision);
            /* The stop came too late for the decider, so it makes the next decision. */
            return self.stops && !run->nodes->has_ended ? leave_stopped(&self) : TG_MEETING_DECIDED;
        }
        if (finds_a_stranger(&self))
            break;
        if (!tg_agreement_reach(&news->company, &self.accord))
            return leave(&self, TG_RUN_FAILED, TG_EXIT_OWN_FAILURE, "out of memory");
        if (self.accord.ready && self.accord.decider == news->company.self)
            return decide(&self, ran, result);
        if (!await(&self, tg_clock_now()))
            break;
    }
    return TG_MEETING_DECIDED;
}
