/* Makes and adopts the decisions that carry a run on several nodes from one round to the next. */
#include <stdlib.h>
#include <string.h>

#include "launcher/options.h"
#include "nodes/state.h"

void tg_nodes_add_unseen(tg_history *history, int count) {
    while (history->attempt_count < count && tg_history_add_attempt(history))
        tg_outcome_lose(&tg_history_last(history)->outcome);
}

static void adopt_trial(tg_nodes *self, const json_t *record, bool is_news) {
    tg_history *history = self->run->history;
    json_int_t number = json_integer_value(json_object_get(record, "trial"));
    if (number < 1 || number > TG_TRIALS_MAX)
        return;
    const tg_remedy_trial *trial = &history->trials[number - 1], before = *trial;
    tg_record_apply(history, record);
    bool moved = before.state != trial->state || strcmp(before.name, trial->name) != 0;
    if (!moved && before.effect == trial->effect)
        return;
    if (is_news && moved) {
        tg_remedies_record(self->remedies, trial);
    } else {
        tg_record_silently(TG_RECORD_REMEDY);
    }
}

/* Our journal is to tell the story as the decider's does. */
static void adopt_records(tg_nodes *self, const json_t *json, bool is_news) {
    tg_history *history = self->run->history;
    const tg_decision *decision = &self->decision;
    bool was_there = history->attempt_count >= decision->attempts;
    tg_nodes_add_unseen(history, decision->attempts);
    tg_attempt *last = tg_history_last(history);
    if (history->attempt_count != decision->attempts)
        return;
    bool is_open = last && !last->host[0];
    const json_t *records = tg_decision_records(json);
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        if (json_integer_value(json_object_get(record, "attempt")) != decision->attempts)
            continue;
        tg_record_kind kind = tg_record_kind_of(record);
        /* The decider may have had only our word for it, without the reason. */
        if (kind == TG_RECORD_RESUME && is_open && last->resume && !json_object_get(record, "detail"))
            continue;
        if (kind == TG_RECORD_REMEDY) {
            adopt_trial(self, record, is_news);
        } else if (is_open && kind == TG_RECORD_OUTCOME) {
            last->offer_count = 0;
            memset(&last->outcome, 0, sizeof last->outcome);
            tg_record_apply(history, record);
            (is_news ? tg_record : tg_record_silently)(kind);
        } else if (is_open && (kind == TG_RECORD_RESUME || kind == TG_RECORD_PLATFORM ||
                               (kind == TG_RECORD_ATTEMPT && !was_there))) {
            tg_record_apply(history, record);
            tg_record_silently(kind);
        }
    }
}

/* Into the round that `nodes->decision` begins. */
static void move_on(tg_nodes *self) {
    tg_attempt *last = tg_history_last(self->run->history);
    bool is_stuck = self->status->ending == TG_ENDING_STUCK;
    if (last && !last->host[0]) /* how it ended here is not how it ended */
        tg_outcome_lose(&last->outcome);
    tg_recorder_sync();
    tg_agreement_adopt(self->status, self->decision.plan.restart);
    if (is_stuck)
        self->status->state = TG_NODE_DOWN;
    self->status->newest = self->decision.plan.from;
    self->has_ended = !self->decision.plan.restart;
    memset(&self->attempt, 0, sizeof self->attempt);
    tg_heartbeat_send(self->heartbeat, true);
}

void tg_nodes_adopt(tg_nodes *self, const json_t *json) {
    tg_decision *decision = &self->decision;
    tg_decision_from_json(json, decision);
    adopt_records(self, json, true);
    if (decision->stop_requested)
        tg_queue_note_stop_command();
    if (decision->plan.restart || decision->plan.from.exists)
        tg_checkpoints_adopt(self->checkpoints, &decision->plan.from, decision->plan.restart);
    move_on(self);
}

/* False when the folder takes no decision at all. */
static bool propose(tg_nodes *self, const tg_decision *decision, tg_error *error) {
    int round = self->status->round + 1;
    if (tg_decision_make(self->run->folder->path, round, decision, self->run->history, error)) {
        self->decision = *decision;
        move_on(self);
        return true;
    }
    json_t *standing =
        error->kind == TG_ERROR_EXISTS ? tg_decision_read(self->run->folder->path, round, error) : NULL;
    if (!standing)
        return false;
    tg_nodes_adopt(self, standing);
    json_decref(standing);
    return true;
}

void tg_nodes_propose_start(tg_nodes *self, const tg_plan *plan, bool automatic) {
    tg_decision decision = {
        .attempts = self->run->history->attempt_count, .automatic = automatic, .plan = *plan};
    tg_error error;
    if (propose(self, &decision, &error))
        return;
    self->decision = (tg_decision){.state = TG_RUN_FAILED, .exit_code = TG_EXIT_OWN_FAILURE};
    TG_FORMAT(self->decision.plan.reason, "cannot tell the other nodes how to go on: %s", error.text);
}

void tg_nodes_propose_end(tg_nodes *self, tg_run_state state, int64_t exit_code, const char *reason) {
    if (!self)
        return;
    tg_decision decision = {
        .state = state, .exit_code = exit_code, .stop_requested = tg_queue_has_stop_command()};
    decision.plan.from = *self->run->newest; /* by which every node judges a requeue */
    TG_FORMAT(decision.plan.reason, "%s", reason);
    tg_error error;
    /* Again, if the others have just decided on an attempt that we will not join. */
    for (bool ok = true; ok && !self->has_ended; ok = propose(self, &decision, &error))
        decision.attempts = self->run->history->attempt_count;
}

static bool catch_up(tg_nodes *self, tg_error *error) {
    int round = self->status->round;
    self->decision.state = TG_RUN_INTERRUPTED;
    /* From our own round's, to know whether that began an attempt. */
    for (int next = round > 0 ? round : 1;; round = next++) {
        json_t *json = tg_decision_read(self->run->folder->path, next, error);
        if (!json)
            break;
        tg_decision_from_json(json, &self->decision);
        adopt_records(self, json, false);
        json_decref(json);
    }
    tg_agreement_rejoin(self->status, round, self->decision.plan.restart);
    self->status->attempt = self->run->history->attempt_count;
    self->has_ended = self->decision.state == TG_RUN_FINISHED;
    return error->kind == TG_ERROR_NOT_FOUND;
}

tg_nodes *tg_nodes_open(const tg_context *run, tg_checkpoints *checkpoints, tg_error *error) {
    const tg_run_folder *folder = run->folder;
    tg_nodes *self = calloc(1, sizeof *self);
    if (!self) {
        tg_fail_no_memory(error);
        return NULL;
    }
    self->run = run;
    self->checkpoints = checkpoints;
    self->status = folder->status;
    self->status->run =
        tg_text_hash(tg_launcher_digest(run->history->settings.command) + (uint64_t)folder->node_count,
                     folder->path, strlen(folder->path));
    if (catch_up(self, error)) {
        self->heartbeat = tg_heartbeat_start(folder);
        if (self->heartbeat)
            return self;
        tg_fail(error, TG_ERROR_NO_MEMORY, "cannot start a thread");
    }
    free(self);
    return NULL;
}

void tg_nodes_follow_with(tg_nodes *self, tg_remedies *remedies) {
    self->remedies = remedies;
}

const tg_decision *tg_nodes_decision(const tg_nodes *self) {
    return &self->decision;
}

void tg_nodes_close(tg_nodes *self) {
    if (self)
        tg_heartbeat_stop(self->heartbeat);
    free(self);
}
