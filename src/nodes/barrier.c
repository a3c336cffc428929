/* Between attempts: waits for the other nodes, and finds out which of them is to decide. */

#include "journal/merge.h"
#include "nodes/state.h"
#include "os/clock.h"

static const double usual_limit = 1800, quiet_seconds = 3, quiet_for_the_living = 15;
enum { MOST_NAMED = 4 };

typedef struct {
    tg_nodes *nodes;
    const tg_context *run;
    const tg_peer_view *view;
    tg_agreement agreement;
    tg_signal stop;
    int stops;
    double began, missed; /* when the barrier did; since when a node has been missing, or 0 */
} barrier;

/* Our own word on how the run ends, since no decider can give one. */
static tg_barrier_result leave(barrier *self, tg_run_state state, int64_t exit_code, const char *reason) {
    tg_decision *decision = &self->nodes->decision;
    *decision = (tg_decision){.state = state, .exit_code = exit_code};
    TG_FORMAT(decision->plan.reason, "%s", reason);
    return TG_BARRIER_DECIDED;
}

static tg_barrier_result leave_stopped(barrier *self) {
    char reason[64];
    TG_FORMAT(reason, "stopped by %s", tg_signal_name(self->stop));
    return leave(self, TG_RUN_INTERRUPTED, tg_signal_exit_code(self->stop), reason);
}

/* Makes our record of the last attempt that of all nodes. */
static tg_attempt *merge_statuses(barrier *self, int node) {
    const tg_peers *peers = &self->view->peers;
    tg_history *history = self->run->history;
    tg_attempt *attempt = tg_history_last(history);
    for (const tg_peer *peer = peers->peers; peer < peers->peers + peers->count; peer++) {
        if (peer->status.round != self->nodes->status->round)
            continue;
        tg_merge_node_status(attempt, &peer->status);
        for (int i = 0; i < history->trial_count; i++)
            if (peer->status.effects >> i & 1)
                history->trials[i].effect = TG_EFFECT_TAKEN;
    }
    const char *host = peers->peers[node].status.job_host;
    attempt->node = node;
    attempt->node_blamed = node == self->agreement.blamed;
    TG_FORMAT(attempt->host, "%s", host[0] ? host : "?");
    return attempt;
}

static void record_loss(barrier *self, int node) {
    tg_attempt *attempt = tg_history_last(self->run->history);
    if (!attempt || attempt->host[0])
        return;
    self->agreement.blamed = node;
    merge_statuses(self, node);
    attempt->node_lost = true;
    tg_outcome_lose(&attempt->outcome);
    tg_record(TG_RECORD_OUTCOME);
}

static tg_barrier_result decide(barrier *self, tg_attempt_result *result) {
    const tg_context *run = self->run;
    const tg_peers *peers = &self->view->peers;
    const tg_agreement *agreement = &self->agreement;
    for (const tg_peer *peer = peers->peers; peer < peers->peers + peers->count; peer++) {
        if (agreement->stopping && peer->status.stop_requested)
            tg_queue_note_stop_command();
        tg_nodes_add_unseen(run->history, peer->status.attempt);
    }
    if (agreement->ending == TG_ENDING_LOST && agreement->blamed >= 0)
        record_loss(self, agreement->blamed);
    /* A failure from before this supervisor's time is not held against a run that the user has resumed. */
    bool concludes = agreement->finished || agreement->ending == TG_ENDING_REFUSED ||
                     (result->is_made && agreement->ending != TG_ENDING_LOST);
    if (!concludes || !run->history->attempt_count)
        return agreement->stopping ? leave_stopped(self) : TG_BARRIER_TAKE_UP;

    tg_outcome *outcome = &merge_statuses(self, peers->self)->outcome;
    tg_outcome_agree(agreement, outcome);
    result->resume_failed = agreement->ending == TG_ENDING_REFUSED;
    if (agreement->stopping && !result->stop_asked && outcome->ended != TG_ENDED_INTERRUPTED) {
        result->stop_asked = true;
        result->stop = self->stop;
    }
    return TG_BARRIER_CONCLUDE;
}

/* Returns how many they are, and leaves the first in `*first`. */
static int list_nodes(tg_text *text, const tg_peers *peers, tg_node_standing standing, int *first) {
    int count = 0;
    for (int node = 0; node < peers->count; node++) {
        if (tg_agreement_standing(peers, node) != standing || ++count > MOST_NAMED)
            continue;
        *first = count == 1 ? node : *first;
        tg_text_add(text, "%s", count > 1 ? ", " : "");
        tg_nodes_name(text, peers, node);
    }
    if (count > MOST_NAMED)
        tg_text_add(text, " and %d more", count - MOST_NAMED);
    return count;
}

static void tell_of_the_living(barrier *self) {
    const tg_peers *peers = &self->view->peers;
    tg_text text = TG_TEXT_OF(512);
    int first;
    if (list_nodes(&text, peers, TG_STANDING_AT_WORK, &first)) {
        tg_notice("the job has ended here; waiting for it to end on %s", text.data);
    } else if (self->agreement.ready) {
        tg_nodes_name(&text, peers, self->agreement.decider);
        tg_notice("waiting for %s, which decides how the run goes on", text.data);
    }
}

/* Returns whether we wait on; if not, it has said how the run ends. */
static bool await(barrier *self, double now) {
    const tg_context *run = self->run;
    const tg_peers *peers = &self->view->peers;
    char names[512], reason[sizeof run->history->reason];
    tg_text text = TG_TEXT(names);
    int first = 0, missing = list_nodes(&text, peers, TG_STANDING_MISSING, &first);
    bool is_stuck = !self->agreement.ready && (missing || self->view->failing);
    if (self->stops > 1 || (self->agreement.stopping && is_stuck)) {
        leave_stopped(self);
        return false;
    }
    self->missed = !is_stuck ? 0 : self->missed ? self->missed : now;
    if (!is_stuck) {
        if (now - self->began > quiet_for_the_living)
            tell_of_the_living(self);
        return true;
    }

    if (self->agreement.finished && run->history->attempt_count &&
        now - self->missed > quiet_seconds) { /* only the store's emptying is left undone */
        tg_outcome_agree(&self->agreement, &merge_statuses(self, peers->self)->outcome);
        tg_record(TG_RECORD_OUTCOME);
        leave(self, TG_RUN_FINISHED, 0, "");
        return false;
    }
    double limit = tg_wait_limit(run, usual_limit);
    bool is_new = !peers->peers[first].status.life;
    if (self->view->failing)
        TG_FORMAT(reason, "the run folder, which we cannot use: %s", self->view->error.text);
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
            tg_notice("waiting up to %s (--wait-limit) for %s", tg_text_duration(limit).text, reason);
        return true;
    }
    if (missing && self->nodes->status->ending && !tg_agreement_has_ended(peers, first))
        record_loss(self, first);
    char words[sizeof reason];
    TG_FORMAT(words, "we waited %s for %s", tg_text_duration(limit).text, reason);
    leave(self, TG_RUN_INTERRUPTED, TG_EXIT_OWN_FAILURE, words);
    return false;
}

static bool finds_a_stranger(barrier *self) {
    const tg_peers *peers = &self->view->peers;
    for (int node = 0; node < peers->count; node++) {
        if (!tg_agreement_is_heard(peers, node) || peers->peers[node].status.run == self->nodes->status->run)
            continue;
        char reason[400];
        TG_FORMAT(
            reason,
            "nodes %d and %d are not of one run: their commands, their numbers of nodes or their paths to "
            "the run folder differ. Jobs that are separate need a --dir each, and --nodes 1",
            node < peers->self ? node : peers->self, node < peers->self ? peers->self : node);
        leave(self, TG_RUN_FAILED, TG_EXIT_OWN_FAILURE, reason);
        return true;
    }
    return false;
}

static void take_signals(barrier *self) {
    tg_signals_drain();
    for (tg_input input; tg_queue_take(&input);) {
        if (input.kind != TG_INPUT_SIGNAL || !tg_signal_is_stop(input.signal))
            continue;
        self->stop = input.signal;
        self->stops++;
        self->nodes->status->stopping = true;
        self->nodes->status->stop_requested = tg_queue_has_stop_command();
        tg_heartbeat_send(self->nodes->heartbeat, true);
    }
}

tg_barrier_result tg_nodes_await_all(tg_nodes *nodes, tg_attempt_result *result) {
    barrier self = {.nodes = nodes,
                    .run = nodes->run,
                    .began = tg_clock_now(),
                    .stops = result->stop_asked,
                    .stop = result->stop_asked ? result->stop : TG_SIGNAL_TERMINATE};
    for (; !nodes->has_ended; tg_queue_wait(0.1)) {
        take_signals(&self);
        const tg_peer_view *view = self.view = tg_heartbeat_view(nodes->heartbeat);
        if (view->deposed) {
            /* The journal is the other's now. */
            nodes->has_ended = true;
            tg_recorder_give_up_journal();
            return leave(&self, TG_RUN_FAILED, TG_EXIT_OWN_FAILURE,
                         "another trainguard has taken this node's place in the run, so we ended our job");
        }
        if (view->decision) {
            tg_nodes_adopt(nodes, view->decision);
            /* The stop came too late for the decider, so it makes the next decision. */
            return self.stops && !nodes->has_ended ? leave_stopped(&self) : TG_BARRIER_DECIDED;
        }
        if (finds_a_stranger(&self))
            break;
        if (!tg_agreement_reach(&view->peers, &self.agreement))
            return leave(&self, TG_RUN_FAILED, TG_EXIT_OWN_FAILURE, "out of memory");
        if (self.agreement.ready && self.agreement.decider == view->peers.self)
            return decide(&self, result);
        if (!await(&self, tg_clock_now()))
            break;
    }
    return TG_BARRIER_DECIDED;
}
