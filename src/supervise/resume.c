#include "supervise/resume.h"

#include <stdlib.h>
#include <string.h>

#include "supervise/nodes.h"

static const double store_every = 1, tell_within = 10; /* seconds */

void tg_resume_start(tg_live_attempt *attempt) {
    tg_resuming *self = &attempt->resuming;
    tg_run *run = attempt->run;
    const tg_plan *plan = attempt->plan;
    tg_channel_block *block = attempt->channel.block;
    tg_step_log_open(&run->step_log, run->history->settings.hunt.is_trial ? NULL : run->folder->path,
                     run->folder->node);
    tg_step_log_drop(&run->step_log,
                     attempt->record->number); /* a full disk can cost the journal an attempt */
    block->is_edited = plan->doubt[0] != '\0';
    self->awaits_claim = plan->from.exists;
    /* The log may be thinned while this attempt adds to it. */
    if (plan->from.exists)
        self->earlier = tg_steps_copy(&run->step_log.steps);
    self->comparison = tg_comparison_start(&self->earlier, &plan->from, plan->route != TG_ROUTE_ADAPTER);
    self->comparison.is_changed = tg_recover_is_changed(run->history, &self->comparison);
    self->read_watch.handle = TG_NO_FILE;
    if (plan->from.exists && plan->route != TG_ROUTE_ADAPTER)
        tg_read_watch_start(&self->read_watch, plan->from.checkpoint);
    block->compares_ranks = tg_recover_compares_ranks(run->history, &plan->from);
    block->steps.repeats_until = self->comparison.until;
    block->steps.is_judging = tg_comparison_is_open(&self->comparison);
    self->may_stop = tg_recover_stops_for_lost_state(run->history, &self->comparison);
}

/* Judges by all that is known, and tells the user if that is news and the time has come. */
static void review(tg_live_attempt *attempt, bool is_due) {
    tg_resuming *self = &attempt->resuming;
    tg_attempt *record = attempt->record;
    if (!self->claimed_at || record->resume == TG_RESUME_FAILED)
        return;
    tg_resume before = record->resume;
    tg_recover_judge_resume(attempt->run->history, &self->claim, &self->comparison,
                            self->may_stop && attempt->machine.state == TG_STATE_RUNNING);
    if (record->resume == TG_RESUME_FAILED)
        tg_attempt_feed(attempt, (tg_input){.kind = TG_INPUT_RESUME_FAILED});
    uint64_t news = tg_text_hash(record->resume, record->resume_detail, strlen(record->resume_detail));
    bool is_final = record->resume == TG_RESUME_FAILED || !tg_comparison_is_open(&self->comparison);
    if ((is_final || is_due) && news != self->told) {
        self->told = news;
        tg_run_record(attempt->run, TG_RECORD_RESUME);
    } else if (record->resume != before && !self->told) {
        tg_rounds_journal(attempt->run, TG_RECORD_RESUME);
    }
    /* The node that ends the run may be another, which knows no more than that the resume failed. */
    if (record->lost_state && attempt->run->nodes)
        tg_run_notice(attempt->run, "%s", tg_recover_why_stopped(record));
}

static void accept_claim(tg_live_attempt *attempt, double now) {
    tg_resuming *self = &attempt->resuming;
    self->awaits_claim = false;
    self->claimed_at = now;
    self->comparison.lacks_state = self->claim.resume == TG_RESUME_APPROXIMATE;
    tg_read_watch_stop(&self->read_watch);
    review(attempt, false);
}

static void claim(tg_live_attempt *attempt, tg_resume resume, const char *detail, double now) {
    attempt->resuming.claim.resume = resume;
    TG_FORMAT(attempt->resuming.claim.detail, "%s", detail);
    accept_claim(attempt, now);
}

/* Each rank that restores a part of its own has a word to say, and the most doubtful counts. */
static void take_word(tg_live_attempt *attempt, const tg_event *event, double now) {
    tg_resuming *self = &attempt->resuming;
    int nodes = attempt->run->history->settings.node_count;
    bool failed = event->resume == TG_RESUME_FAILED;
    /* A job that we started from zero has found a checkpoint of its own, in a format that we do not know. */
    if (!attempt->plan->from.exists && event->resume == TG_RESUME_CONFIRMED && !attempt->record->resume) {
        attempt->record->resume = TG_RESUME_CONFIRMED;
        TG_FORMAT(attempt->record->resume_detail, "%s", event->text);
        tg_run_record(attempt->run, TG_RECORD_RESUME);
    }
    if (!failed &&
        (!self->awaits_claim || event->resume <= TG_RESUME_UNCONFIRMED || event->resume > TG_RESUME_FAILED))
        return;
    if (!self->words++ || failed || self->claim.resume == TG_RESUME_EXACT) {
        self->claim.resume = (tg_resume)event->resume;
        TG_FORMAT(self->claim.detail, "%s", event->text);
    }
    if (failed || self->words >= attempt->plan->from.ranks / (nodes ? nodes : 1))
        accept_claim(attempt, now);
}

/* Returns whether there were any. */
static bool take_steps(tg_live_attempt *attempt) {
    tg_resuming *self = &attempt->resuming;
    tg_step_log *log = &attempt->run->step_log;
    uint64_t before = self->taken;
    tg_step step;
    for (int count = 0; count < TG_CHANNEL_STEPS && attempt->record->resume != TG_RESUME_FAILED &&
                        tg_channel_receive_step(&attempt->channel, &self->taken, &step);
         count++) {
        step.attempt = attempt->record->number;
        /* Processes that train side by side count the same steps, in an order that no attempt repeats. */
        if (self->is_out_of_order || (self->is_out_of_order = step.step < 1 || !tg_step_log_add(log, &step)))
            tg_step_log_drop(log, step.attempt);
        else if (attempt->plan->from.step != TG_NO_STEP && attempt->plan->from.exists)
            tg_comparison_add(&self->comparison, &step);
    }
    return self->taken != before;
}

/* One process may load the checkpoint and send it to the rest. Where we see no ranks, we take it for node
 * 0's. */
static bool may_leave_unread(const tg_live_attempt *attempt, int rank) {
    return attempt->plan->route != TG_ROUTE_ADAPTER && rank < 0 && attempt->run->folder->node > 0;
}

static void take_probe(tg_live_attempt *attempt, const tg_event *event, double now) {
    tg_resuming *self = &attempt->resuming;
    tg_history *history = attempt->run->history;
    tg_probe probe = {.attempt = attempt->record->number,
                      .step = event->step,
                      .digest = event->probe.digest,
                      .optimizer_count = event->probe.optimizer_count,
                      .batch_size = event->probe.batch_size};
    TG_FORMAT(probe.counters, "%s", event->text);
    if (self->awaits_claim && may_leave_unread(attempt, event->rank))
        self->awaits_claim = tg_read_watch_check(&self->read_watch) == TG_READ_SEEN;
    take_steps(attempt); /* this step's record came before its probe */
    if (self->awaits_claim && !self->words) {
        tg_text detail = TG_TEXT(self->claim.detail);
        tg_read_state read = tg_read_watch_check(&self->read_watch);
        self->claim.resume =
            tg_recover_judge_first_step(history, &self->comparison, &probe, read == TG_READ_SEEN,
                                        read == TG_READ_NOT_YET || read == TG_READ_OVERWRITTEN, &detail);
    }
    if (self->awaits_claim)
        accept_claim(attempt, now);
    else
        review(attempt, false);
    tg_history_add_probe(history, &probe);
    tg_run_record(attempt->run, TG_RECORD_PROBE);
}

void tg_resume_event(tg_live_attempt *attempt, const tg_event *event, double now) {
    if (event->kind == TG_EVENT_RESUMED)
        take_word(attempt, event, now);
    else if (event->kind == TG_EVENT_PROBE)
        take_probe(attempt, event, now);
}

/* A job that has never shown a step has only its reading and writing to show that it resumed. */
static void claim_without_steps(tg_live_attempt *attempt, double now) {
    const tg_resume_point *from = &attempt->plan->from, *newest = &attempt->run->newest;
    if (!attempt->resuming.awaits_claim || from->step > 0 || attempt->plan->route == TG_ROUTE_ADAPTER)
        return;
    tg_read_state read = tg_read_watch_check(&attempt->resuming.read_watch);
    if (read == TG_READ_SEEN)
        claim(attempt, TG_RESUME_CONFIRMED, "it read its checkpoint; we cannot see its steps", now);
    else if (read == TG_READ_OVERWRITTEN || (read == TG_READ_NOT_YET && newest->serial > from->serial &&
                                             !may_leave_unread(attempt, TG_NO_RANK)))
        claim(attempt, TG_RESUME_FAILED, "it wrote a checkpoint without reading the last one", now);
}

bool tg_resume_turn(tg_live_attempt *attempt, double now) {
    tg_resuming *self = &attempt->resuming;
    tg_step_ring *ring = &attempt->channel.block->steps;
    bool took = take_steps(attempt);
    claim_without_steps(attempt, now);
    bool is_due = self->claimed_at && !self->told && now - self->claimed_at > tell_within;
    if (took || is_due)
        review(attempt, is_due);
    bool is_judging = tg_comparison_is_open(&self->comparison) && !self->is_out_of_order;
    /* A job that is being stopped stays waiting, and so writes nothing, until the kill lands. */
    if (attempt->record->resume != TG_RESUME_FAILED) {
        ring->judged = self->taken;
        ring->is_judging = is_judging;
        self->may_stop &= is_judging;
    }
    if (now >= self->store_due) {
        tg_step_log_store(&attempt->run->step_log);
        self->store_due = now + store_every;
    }
    return is_judging && (self->claimed_at ? now - self->claimed_at < 1 : took);
}

void tg_resume_finish(tg_live_attempt *attempt) {
    tg_resuming *self = &attempt->resuming;
    if (!attempt->channel.block)
        return;
    tg_read_watch_stop(&self->read_watch);
    take_steps(attempt);
    review(attempt, true);
    free(self->earlier.all);
    if (attempt->record->outcome.ended == TG_ENDED_FINISHED)
        tg_step_log_remove_file(&attempt->run->step_log);
    else
        tg_step_log_store(&attempt->run->step_log);
}
