/* One node's part while an attempt runs. */
#include "supervise/nodes.h"

#include <string.h>

#include "diagnose/blame.h"
#include "os/clock.h"
#include "supervise/allocation.h"
#include "supervise/upkeep.h"

static const double turn_seconds = 0.1;
/* A scheduler signals every node, and the job must not get the signal twice. */
static const double stop_patience = 1;
/* How long our job may go on once another node's has ended: a moment; or, where ours may be the cause and be
 * dying of it, long enough to say so. */
static const double end_patience = 1, dying_patience = 10;

void tg_nodes_name(tg_text *text, const tg_peers *company, int node) {
    const char *host = company->peers[node].post.host;
    tg_text_add(text, host[0] ? "node %d (%s)" : "node %d", node, host);
}

static void tell_of(tg_run *run, const tg_peers *company, int node, const char *news) {
    char name[128];
    tg_text text = TG_TEXT(name);
    tg_nodes_name(&text, company, node);
    tg_run_notice(run, "%s %s", name, news);
}

static void post_progress(tg_run *run) {
    const tg_history *history = run->history;
    const tg_attempt *record = tg_history_last(history);
    tg_node_status *post = run->nodes->post;
    post->attempt = history->attempt_count;
    post->step = record->outcome.last_step;
    post->phase = record->outcome.phase;
    post->resume = record->resume;
    post->stop_requested = run->mailbox.stop_requested;
    if (!post->overdue)
        post->ranks = record->ranks;
    for (int i = 0; i < history->trial_count && i < TG_TRIALS_MAX; i++)
        post->effects |= (uint64_t)(history->trials[i].effect == TG_EFFECT_TAKEN) << i;
}

static void share_newest(tg_live_attempt *attempt, const tg_peers *company) {
    tg_run *run = attempt->run;
    const tg_node_status *tender = &company->peers[0].post;
    if (company->self == 0) {
        run->nodes->post->newest = run->newest;
    } else if (tender->round == run->nodes->post->round && tender->newest.exists) {
        run->newest = tender->newest;
        attempt->record->saved_step = run->newest.step;
        attempt->record->saved_serial = run->newest.serial;
    }
}

static void cut(tg_live_attempt *attempt) {
    /* In case it is the one that the others waited for; the decider drops these if not. */
    if (attempt->machine.state == TG_STATE_RUNNING)
        attempt->record->outcome.silent_seconds = attempt->run->hang.silence;
    if (attempt->run->nodes->attempt.has_stacks && !attempt->monitor.stacks.task.running)
        TG_FORMAT(attempt->record->outcome.stuck, "%s", attempt->monitor.stacks.summary.text);
    attempt->run->nodes->attempt.cut = !attempt->machine.first_ended;
    tg_attempt_feed(attempt, (tg_input){.kind = TG_INPUT_KILL});
}

static double patience_before_cut(const tg_live_attempt *attempt, tg_reaction reaction) {
    if (attempt->run->nodes->post->overdue)
        return 0;
    if (attempt->record->outcome.phase == TG_PHASE_SAVE) /* that may yet become the resume point */
        return attempt->machine.grace;
    return reaction == TG_REACTION_SUSPECT || attempt->inbox.failure_time ? dying_patience : end_patience;
}

static void react(tg_live_attempt *attempt, const tg_news *news, double now) {
    tg_run *run = attempt->run;
    tg_nodes *self = run->nodes;
    int node = -1;
    tg_reaction reaction = tg_agreement_react(&news->company, &node);
    if (reaction == TG_REACTION_NONE && !news->decision) {
        self->attempt.alarmed = 0; /* a debugger took that Ctrl-C */
        return;
    }
    self->attempt.alarmed = self->attempt.alarmed ? self->attempt.alarmed : now;
    if (reaction != TG_REACTION_STOP && !news->decision) {
        /* Their collective timed out, and ours lives on: it may be the one that they waited for. */
        if (now - self->attempt.alarmed > dying_patience / 2 && !attempt->inbox.failure_time &&
            !self->attempt.has_stacks)
            attempt->monitor.stacks.wanted = self->attempt.has_stacks = true;
        if (now - self->attempt.alarmed >= patience_before_cut(attempt, reaction))
            cut(attempt);
        return;
    }
    /* A job that has had a scheduler's warning of its own may be saving on that. */
    const tg_machine *machine = &attempt->machine;
    if (now - self->attempt.alarmed < stop_patience ||
        (machine->warned && now - machine->warning_time < machine->grace))
        return;
    if (reaction == TG_REACTION_STOP) {
        run->mailbox.stop_requested |= news->company.peers[node].post.stop_requested;
        tell_of(run, &news->company, node, "was asked to stop, so this one stops too");
    } else {
        tg_run_notice(run, "another node has ended the run, so this one stops too");
    }
    tg_attempt_feed(attempt, (tg_input){.kind = TG_INPUT_SIGNAL, .signal = TG_SIGNAL_TERMINATE});
}

void tg_nodes_turn(tg_live_attempt *attempt, double now) {
    tg_run *run = attempt->run;
    tg_nodes *self = run->nodes;
    const tg_machine *machine = &attempt->machine;
    if (!self)
        return;
    if (machine->first_ended && !self->attempt.failed)
        self->attempt.failed = tg_clock_wall();
    if (machine->stop_asked && !self->attempt.stopped)
        self->attempt.stopped = tg_clock_wall();
    if (now < self->attempt.due)
        return;
    self->attempt.due = now + turn_seconds / 2;

    tg_node_status *post = self->post;
    /* When another node kills its part of a hang, ours stirs before we have heard of that. */
    if (attempt->monitor.silences != self->attempt.silence && !attempt->inbox.failure_time &&
        machine->state == TG_STATE_RUNNING)
        post->overdue = false;
    bool urgent = post->stopping != machine->stop_asked;
    post->stopping = machine->stop_asked;
    post->moves = (int64_t)attempt->monitor.silences + self->attempt.holds;
    post_progress(run);
    const tg_news *news = tg_exchange_news(self->exchange);
    share_newest(attempt, &news->company);
    tg_exchange_send(self->exchange, urgent);

    if (news->deposed) {
        cut(attempt);
        return;
    }
    if (news->failing)
        tg_run_notice(run, "we are out of touch with the other nodes (%s); the job goes on",
                      news->error.text);
    for (int node = 0; node < news->company.count; node++)
        if (node != news->company.self && news->company.peers[node].silence >= news->company.silent_after &&
            !tg_agreement_has_ended(&news->company, node))
            tell_of(run, &news->company, node, "has gone silent; the job goes on for as long as it can");
    if (machine->state == TG_STATE_RUNNING && !tg_allocation_is_asking(run))
        react(attempt, news, now);
}

void tg_nodes_weigh(tg_live_attempt *attempt, tg_finding *finding) {
    tg_nodes *self = attempt->run->nodes;
    if (!self)
        return;
    const tg_news *news = tg_exchange_news(self->exchange);
    int64_t moves = 0;
    for (int node = 0; node < news->company.count; node++)
        moves += node != news->company.self ? news->company.peers[node].post.moves : 0;
    /* Only what we saw ourselves is posted, or two nodes would hold each other for ever. */
    if (finding->sign >= TG_SIGN_HOLD)
        self->attempt.holds++;
    else if (moves != self->attempt.moves)
        *finding = (tg_finding){.sign = TG_SIGN_HOLD, .why = "another node's job is at work"};
    else if (tg_clock_now() - news->answered > news->company.silent_after)
        *finding = (tg_finding){.sign = TG_SIGN_HOLD, .why = "the run folder's file system does not answer"};
    self->attempt.moves = moves;
    if (finding->sign >= TG_SIGN_HOLD && !attempt->inbox.failure_time &&
        attempt->machine.state == TG_STATE_RUNNING)
        self->post->overdue = false;
}

bool tg_nodes_agree_on_hang(tg_live_attempt *attempt) {
    tg_run *run = attempt->run;
    tg_nodes *self = run->nodes;
    if (!self)
        return true;
    if (!self->post->overdue) {
        self->attempt.silence = attempt->monitor.silences;
        self->attempt.hung = attempt->record->outcome;
        self->attempt.hung.silent_seconds = run->hang.silence;
        if (!attempt->monitor.stacks.task.running)
            TG_FORMAT(self->attempt.hung.stuck, "%s", attempt->monitor.stacks.summary.text);
        self->post->ranks = attempt->record->ranks;
        self->post->overdue = true;
        tg_exchange_send(self->exchange, true);
    }
    const tg_news *news = tg_exchange_news(self->exchange);
    int objector = tg_agreement_objector(&news->company);
    if (objector >= 0 && run->hang.silence > 1.5 * tg_hang_limit(&run->hang) + news->company.silent_after)
        tell_of(run, &news->company, objector, "may still be at work, so we wait before we call this a hang");
    return objector < 0;
}

static bool has_failed_rank(const tg_ranks *ranks) {
    for (int i = 0; i < ranks->count; i++)
        if (ranks->all[i].state == TG_RANK_FAILED)
            return true;
    return false;
}

/* Only the first sign of trouble counts, and a hang's is its silence. */
static void restore_hang(tg_nodes *self, tg_attempt *record) {
    tg_outcome ended = record->outcome;
    record->outcome = self->attempt.hung;
    record->outcome.ended = TG_ENDED_HANG;
    record->outcome.exit = ended.exit;
    record->outcome.seconds = ended.seconds;
    record->outcome.readings = ended.readings;
    record->ranks = self->post->ranks;
}

static tg_ending judge_failure(const tg_nodes *self, const tg_attempt *record) {
    const tg_outcome *outcome = &record->outcome;
    if (outcome->diverged || outcome->blame.kind == TG_BLAME_OWN)
        return TG_ENDING_OWN;
    if (outcome->ended == TG_ENDED_HANG)
        return TG_ENDING_HANG;
    if (outcome->blame.kind != TG_BLAME_NONE ||
        (outcome->exception[0] && tg_blame_read_exception(outcome->exception) != TG_RANK_FAILED))
        return TG_ENDING_ECHO;
    return self->attempt.cut && !outcome->exception[0] && !outcome->fault.pid ? TG_ENDING_CUT : TG_ENDING_OWN;
}

void tg_nodes_post_ending(tg_run *run, const tg_attempt_result *result) {
    tg_nodes *self = run->nodes;
    tg_node_status *post = self->post;
    tg_attempt *record = tg_history_last(run->history);
    if (!record) /* memory ran out */
        return;
    tg_outcome *outcome = &record->outcome;
    if (post->overdue && outcome->ended == TG_ENDED_CRASH && !has_failed_rank(&post->ranks))
        restore_hang(self, record);
    else if (self->attempt.cut && outcome->ended == TG_ENDED_CRASH && outcome->exit.kind == TG_EXIT_KILLED &&
             !outcome->blame.exit_code) /* that kill was ours, and is no evidence */
        outcome->exit =
            (tg_exit){.kind = TG_EXIT_CODE, .code = 1, .words = "we ended it with the other nodes'"};
    post->overdue = false;
    post_progress(run);
    tg_upkeep_pause(run);

    const tg_news *news = tg_exchange_news(self->exchange);
    if (news->deposed)
        return;
    bool interrupted = outcome->ended == TG_ENDED_INTERRUPTED && !result->resume_failed;
    double began = interrupted && self->attempt.stopped ? self->attempt.stopped
                   : outcome->blame.time                ? outcome->blame.time
                   : self->attempt.failed               ? self->attempt.failed
                                                        : tg_clock_wall();
    post->failed = began + news->lead;
    post->stopping = result->stop_asked || interrupted;
    post->ending = result->left_running                  ? TG_ENDING_STUCK
                   : result->resume_failed               ? TG_ENDING_REFUSED
                   : outcome->ended == TG_ENDED_FINISHED ? TG_ENDING_FINISHED
                   : interrupted                         ? TG_ENDING_OWN
                                                         : judge_failure(self, record);
    post->state = TG_NODE_WAITING;
    tg_rounds_journal(run, TG_RECORD_OUTCOME);
    tg_exchange_send(self->exchange, true);
}
