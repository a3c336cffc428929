/* Makes and adopts the decisions that carry a run on several nodes from one round to the next. */
#include <stdlib.h>
#include <string.h>

#include "launcher/options.h"
#include "os/clock.h"
#include "supervise/fencing.h"
#include "supervise/nodes.h"
#include "supervise/upkeep.h"

void tg_rounds_journal(tg_run *run, tg_record_kind kind) {
    run->history->updated = tg_clock_wall();
    tg_journal_append(&run->folder->journal, run->history, kind, NULL);
}

static void adopt_trial(tg_run *run, const json_t *record, bool is_news) {
    tg_history *history = run->history;
    json_int_t number = json_integer_value(json_object_get(record, "trial"));
    if (number < 1 || number > TG_TRIALS_MAX)
        return;
    const tg_trial *trial = &history->trials[number - 1], before = *trial;
    tg_record_apply(history, record);
    bool moved = before.state != trial->state || strcmp(before.name, trial->name) != 0;
    if (!moved && before.effect == trial->effect)
        return;
    if (is_news && moved) {
        tg_run_record(run, TG_RECORD_REMEDY);
        tg_fencing_follow(run, trial);
    } else {
        tg_rounds_journal(run, TG_RECORD_REMEDY);
    }
}

/* Our journal is to tell the story as the decider's does. */
static void adopt_records(tg_run *run, const json_t *json, bool is_news) {
    tg_history *history = run->history;
    const tg_decision *decision = &run->nodes->decision;
    bool was_there = history->attempt_count >= decision->attempts;
    while (history->attempt_count < decision->attempts && tg_history_add_attempt(history))
        tg_history_last(history)->outcome.ended = TG_ENDED_INTERRUPTED;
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
            adopt_trial(run, record, is_news);
        } else if (is_open && kind == TG_RECORD_OUTCOME) {
            last->offer_count = 0;
            memset(&last->outcome, 0, sizeof last->outcome);
            tg_record_apply(history, record);
            (is_news ? tg_run_record : tg_rounds_journal)(run, kind);
        } else if (is_open && (kind == TG_RECORD_RESUME || kind == TG_RECORD_PLATFORM ||
                               (kind == TG_RECORD_ATTEMPT && !was_there))) {
            tg_record_apply(history, record);
            tg_rounds_journal(run, kind);
        }
    }
}

/* Into the round that `nodes->decision` begins. */
static void move_on(tg_run *run) {
    tg_nodes *self = run->nodes;
    tg_attempt *last = tg_history_last(run->history);
    bool is_stuck = self->post->ending == TG_ENDING_STUCK;
    if (last && !last->host[0]) /* how it ended here is not how it ended */
        last->outcome.ended = TG_ENDED_INTERRUPTED;
    tg_journal_sync(&run->folder->journal);
    tg_agreement_adopt(self->post, self->decision.plan.restart);
    if (is_stuck)
        self->post->state = TG_NODE_DOWN;
    self->post->newest = self->decision.plan.from;
    self->has_ended = !self->decision.plan.restart;
    memset(&self->attempt, 0, sizeof self->attempt);
    tg_exchange_send(self->exchange, true);
}

void tg_rounds_adopt(tg_run *run, const json_t *json) {
    tg_decision *decision = &run->nodes->decision;
    tg_decision_from_json(json, decision);
    adopt_records(run, json, true);
    run->mailbox.stop_requested |= decision->stop_requested;
    if (decision->plan.restart)
        tg_upkeep_follow(run, &decision->plan.from);
    else if (decision->plan.from.exists)
        run->newest = decision->plan.from;
    move_on(run);
}

/* False when the folder takes no decision at all. */
static bool propose(tg_run *run, const tg_decision *decision, tg_error *error) {
    tg_nodes *self = run->nodes;
    int round = self->post->round + 1;
    if (tg_decision_make(run->folder->path, round, decision, run->history, error)) {
        self->decision = *decision;
        move_on(run);
        return true;
    }
    json_t *standing =
        error->kind == TG_ERROR_EXISTS ? tg_decision_read(run->folder->path, round, error) : NULL;
    if (!standing)
        return false;
    tg_rounds_adopt(run, standing);
    json_decref(standing);
    return true;
}

void tg_rounds_start(tg_run *run, const tg_plan *plan, bool automatic) {
    tg_decision decision = {.attempts = run->history->attempt_count, .automatic = automatic, .plan = *plan};
    tg_error error;
    if (propose(run, &decision, &error))
        return;
    run->nodes->decision = (tg_decision){.state = TG_RUN_FAILED, .exit_code = TG_EXIT_OWN_FAILURE};
    TG_FORMAT(run->nodes->decision.plan.reason, "cannot tell the other nodes how to go on: %s", error.text);
}

void tg_rounds_end(tg_run *run, tg_run_state state, int64_t exit_code, const char *reason) {
    if (!run->nodes)
        return;
    tg_decision decision = {
        .state = state, .exit_code = exit_code, .stop_requested = run->mailbox.stop_requested};
    decision.plan.from = run->newest; /* by which every node judges a requeue */
    TG_FORMAT(decision.plan.reason, "%s", reason);
    tg_error error;
    /* Again, if the others have just decided on an attempt that we will not join. */
    for (bool ok = true; ok && !run->nodes->has_ended; ok = propose(run, &decision, &error))
        decision.attempts = run->history->attempt_count;
}

static bool catch_up(tg_run *run, tg_error *error) {
    tg_nodes *self = run->nodes;
    int round = self->post->round;
    self->decision.state = TG_RUN_INTERRUPTED;
    /* From our own round's, to know whether that began an attempt. */
    for (int next = round > 0 ? round : 1;; round = next++) {
        json_t *json = tg_decision_read(run->folder->path, next, error);
        if (!json)
            break;
        tg_decision_from_json(json, &self->decision);
        adopt_records(run, json, false);
        json_decref(json);
    }
    tg_agreement_rejoin(self->post, round, self->decision.plan.restart);
    self->post->attempt = run->history->attempt_count;
    self->has_ended = self->decision.state == TG_RUN_FINISHED;
    return error->kind == TG_ERROR_NOT_FOUND;
}

bool tg_rounds_open(tg_run *run, tg_error *error) {
    const tg_run_folder *folder = run->folder;
    if (!folder->node_count)
        return true;
    if (!(run->nodes = calloc(1, sizeof *run->nodes)))
        return tg_fail(error, TG_ERROR_NO_MEMORY, "out of memory");
    tg_node_status *post = run->nodes->post = folder->post;
    post->run =
        tg_text_hash(tg_launcher_digest(run->history->settings.command) + (uint64_t)folder->node_count,
                     folder->path, strlen(folder->path));
    if (catch_up(run, error) && ((run->nodes->exchange = tg_exchange_start(run->folder, &run->mailbox)) ||
                                 tg_fail(error, TG_ERROR_NO_MEMORY, "cannot start a thread")))
        return true;
    free(run->nodes);
    run->nodes = NULL;
    return false;
}

void tg_rounds_close(tg_run *run) {
    if (run->nodes)
        tg_exchange_stop(run->nodes->exchange);
    free(run->nodes);
    run->nodes = NULL;
}
