/* One node's part while an attempt runs. */
#include "diagnose/blame.h"
#include "nodes/state.h"
#include "os/clock.h"

static const double tick_seconds = 0.05;
/* A scheduler signals every node, and the job must not get the signal twice. */
static const double stop_patience = 1;
/* How long our job may go on once another node's has ended: a moment; or, where ours may be the cause and be
 * dying of it, long enough to say so. */
static const double end_patience = 1, dying_patience = 10;

void tg_nodes_name(tg_text *text, const tg_peers *peers, int node) {
    const char *host = peers->peers[node].status.host;
    tg_text_add(text, host[0] ? "node %d (%s)" : "node %d", node, host);
}

static void tell_of(const tg_peers *peers, int node, const char *news) {
    tg_text text = TG_TEXT_OF(128);
    tg_nodes_name(&text, peers, node);
    tg_notice("%s %s", text.data, news);
}

static void describe_progress(tg_nodes *self, const tg_ranks *overdue_ranks) {
    const tg_history *history = self->run->history;
    const tg_attempt *record = tg_history_last(history);
    tg_node_status *status = self->status;
    status->attempt = history->attempt_count;
    status->step = record->outcome.last_step;
    status->phase = record->outcome.phase;
    status->resume = record->resume;
    status->stop_requested = tg_queue_has_stop_command();
    status->overdue = overdue_ranks != NULL;
    status->ranks = overdue_ranks ? *overdue_ranks : record->ranks;
    for (int i = 0; i < history->trial_count && i < TG_TRIALS_MAX; i++)
        status->effects |= (uint64_t)(history->trials[i].effect == TG_EFFECT_TAKEN) << i;
}

/* Node 0 keeps the store for all. */
static void share_newest(tg_nodes *self, tg_attempt *record, const tg_peers *peers) {
    const tg_node_status *first = &peers->peers[0].status;
    if (peers->self == 0) {
        self->status->newest = *self->run->newest;
    } else if (first->round == self->status->round && first->newest.exists) {
        tg_checkpoints_adopt(self->checkpoints, &first->newest, false);
        record->saved_step = first->newest.step;
        record->saved_serial = first->newest.serial;
    }
}

static tg_input cut(tg_nodes *self, const tg_lifecycle *lifecycle) {
    self->attempt.is_cut |= !lifecycle->first_ended;
    return TG_INPUT_KILL_AS(OTHER_NODE);
}

static tg_input follow_failure(tg_nodes *self, const tg_attempt_context *attempt, const tg_monitor *monitor,
                               tg_reaction reaction, double waited) {
    bool is_failing = tg_failures_has_report(&tg_monitor_progress(monitor)->failures);
    /* Their collective timed out, and ours lives on: it may be the one that they waited for. */
    if (waited > dying_patience / 2 && !is_failing && !self->attempt.has_stacks)
        self->attempt.has_stacks = tg_silence_look_at_ranks(tg_monitor_silence(monitor));
    double patience = reaction == TG_REACTION_SUSPECT || is_failing ? dying_patience : end_patience;
    if (attempt->record->outcome.phase == TG_PHASE_SAVE) /* that may yet become the resume point */
        patience = attempt->lifecycle->grace;
    return self->status->overdue || waited >= patience ? cut(self, attempt->lifecycle) : TG_INPUT(NONE);
}

static tg_input react(tg_nodes *self, const tg_attempt_context *attempt, const tg_monitor *monitor,
                      const tg_peer_view *view, double now) {
    int node = -1;
    tg_reaction reaction = tg_agreement_react(&view->peers, &node);
    if (reaction == TG_REACTION_NONE && !view->decision) {
        self->attempt.alarmed = 0; /* a debugger took that Ctrl-C */
        return TG_INPUT(NONE);
    }
    self->attempt.alarmed = self->attempt.alarmed ? self->attempt.alarmed : now;
    double waited = now - self->attempt.alarmed;
    if (reaction != TG_REACTION_STOP && !view->decision)
        return follow_failure(self, attempt, monitor, reaction, waited);
    /* A job that has had a scheduler's warning of its own may be saving on that. */
    const tg_lifecycle *lifecycle = attempt->lifecycle;
    if (waited < stop_patience ||
        (lifecycle->warning.has_come && now - lifecycle->warning.time < lifecycle->grace))
        return TG_INPUT(NONE);
    if (reaction == TG_REACTION_STOP) {
        if (view->peers.peers[node].status.stop_requested)
            tg_queue_note_stop_command();
        tell_of(&view->peers, node, "was asked to stop, so this one stops too");
    } else {
        tg_notice("another node has ended the run, so this one stops too");
    }
    return (tg_input){.kind = TG_INPUT_SIGNAL, .signal = TG_SIGNAL_TERMINATE};
}

static void tell_of_trouble(const tg_nodes *self, const tg_peer_view *view, const tg_silence *silence) {
    const tg_peers *peers = &view->peers;
    if (view->failing)
        tg_notice("we are out of touch with the other nodes (%s); the job goes on", view->error.text);
    for (int node = 0; node < peers->count; node++)
        if (node != peers->self && peers->peers[node].silence >= peers->silent_after &&
            !tg_agreement_has_ended(peers, node))
            tell_of(peers, node, "has gone silent; the job goes on for as long as it can");
    int objector = self->status->overdue ? tg_agreement_objector(peers) : -1;
    if (objector >= 0 && tg_silence_seconds(silence) > 1.5 * tg_silence_limit(silence) + peers->silent_after)
        tell_of(peers, objector, "may still be at work, so we wait before we call this a hang");
}

tg_input tg_nodes_tick(tg_nodes *self, const tg_attempt_context *attempt, const tg_monitor *monitor,
                       bool may_be_saving, double now) {
    if (!self)
        return TG_INPUT(NONE);
    const tg_lifecycle *lifecycle = attempt->lifecycle;
    if (lifecycle->first_ended && !self->attempt.failed)
        self->attempt.failed = tg_clock_wall();
    if (lifecycle->stop.is_asked && !self->attempt.stopped)
        self->attempt.stopped = tg_clock_wall();
    if (now < self->attempt.due)
        return TG_INPUT(NONE);
    self->attempt.due = now + tick_seconds;

    const tg_silence *silence = tg_monitor_silence(monitor);
    const tg_ranks *overdue_ranks = tg_silence_overdue_ranks(silence);
    tg_node_status *status = self->status;
    bool is_urgent = status->stopping != lifecycle->stop.is_asked || (overdue_ranks && !status->overdue);
    status->stopping = lifecycle->stop.is_asked;
    status->moves = tg_silence_moves(silence);
    describe_progress(self, overdue_ranks);
    const tg_peer_view *view = tg_heartbeat_view(self->heartbeat);
    share_newest(self, attempt->record, &view->peers);
    tg_heartbeat_send(self->heartbeat, is_urgent);

    if (view->deposed)
        return cut(self, lifecycle);
    tell_of_trouble(self, view, silence);
    return tg_lifecycle_is_running(lifecycle) && !may_be_saving ? react(self, attempt, monitor, view, now)
                                                                : TG_INPUT(NONE);
}

tg_peer_activity tg_nodes_activity(tg_nodes *self, double now) {
    if (!self)
        return (tg_peer_activity){0};
    const tg_peer_view *view = tg_heartbeat_view(self->heartbeat);
    tg_peer_activity activity = {.exist = true,
                                 .folder_is_silent = now - view->answered > view->peers.silent_after,
                                 .agree_on_hang =
                                     self->status->overdue && tg_agreement_objector(&view->peers) < 0};
    for (int node = 0; node < view->peers.count; node++)
        activity.moves += node != view->peers.self ? view->peers.peers[node].status.moves : 0;
    return activity;
}

static tg_ending judge_ending(const tg_nodes *self, const tg_outcome *outcome,
                              const tg_attempt_result *result) {
    if (result->left_running)
        return TG_ENDING_STUCK;
    if (result->resume_failed)
        return TG_ENDING_REFUSED;
    if (outcome->ended == TG_ENDED_FINISHED)
        return TG_ENDING_FINISHED;
    if (outcome->ended == TG_ENDED_INTERRUPTED || outcome->diverged || outcome->blame.kind == TG_BLAME_OWN)
        return TG_ENDING_OWN;
    if (outcome->ended == TG_ENDED_HANG)
        return TG_ENDING_HANG;
    if (outcome->blame.kind != TG_BLAME_NONE ||
        (outcome->exception[0] && tg_blame_read_exception(outcome->exception) != TG_RANK_FAILED))
        return TG_ENDING_ECHO;
    return self->attempt.is_cut && !outcome->exception[0] && !outcome->fault.pid ? TG_ENDING_CUT
                                                                                 : TG_ENDING_OWN;
}

void tg_nodes_tell_ending(tg_nodes *self, const tg_attempt_result *result) {
    tg_node_status *status = self->status;
    const tg_attempt *record = tg_history_last(self->run->history);
    if (!record) /* memory ran out */
        return;
    const tg_outcome *outcome = &record->outcome;
    describe_progress(self, NULL);
    tg_checkpoints_pause(self->checkpoints);

    const tg_peer_view *view = tg_heartbeat_view(self->heartbeat);
    if (view->deposed)
        return;
    bool interrupted = outcome->ended == TG_ENDED_INTERRUPTED && !result->resume_failed;
    double began = interrupted && self->attempt.stopped ? self->attempt.stopped
                   : outcome->blame.time                ? outcome->blame.time
                   : self->attempt.failed               ? self->attempt.failed
                                                        : tg_clock_wall();
    status->failed = began + view->lead;
    status->stopping = result->stop_asked || interrupted;
    status->ending = judge_ending(self, outcome, result);
    status->state = TG_NODE_WAITING;
    tg_record_silently(TG_RECORD_OUTCOME);
    tg_recorder_flush();
    tg_heartbeat_send(self->heartbeat, true);
}
