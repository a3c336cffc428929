#include "supervise/attempt.h"

#include <stdlib.h>
#include <string.h>

#include "os/clock.h"
#include "remedy/diagnosis.h"
#include "remedy/injection.h"
#include "restart/rehearsal.h"
#include "supervise/job_events.h"
#include "supervise/launch.h"

/* The loop hurries while the job may be waiting for it. */
static const double tick_seconds = 0.1, busy_tick_seconds = 0.005;

typedef struct {
    const tg_parts *parts;
    tg_attempt_context context;
    tg_attempt_parts own;
    tg_job_events *events;
    tg_outlook_watch outlook;
    tg_rehearsal rehearsal;
    tg_lifecycle lifecycle;
    tg_channel channel;
    tg_tree *tree;
    tg_output *output;
    tg_task listener; /* for the channel's bell */
    atomic_bool is_watched;
    bool has_released; /* the processes that the job detached */
} live_attempt;

static bool has_loaded_pytorch(const tg_attempt *attempt) {
    return strstr(attempt->platform.software, "PyTorch ");
}

/* Only then would we see the job come back to its training. Any other program may rightly have nothing to
 * show. */
static bool has_trained_before(const tg_attempt_context *context) {
    for (const tg_attempt *earlier = context->run->history->attempts; earlier < context->record; earlier++)
        if (earlier->outcome.last_step > 0 && earlier->outcome.phase != TG_PHASE_EXIT &&
            (has_loaded_pytorch(earlier) || context->plan->route == TG_ROUTE_ADAPTER))
            return true;
    return false;
}

/* Gathers the facts that are at hand without waiting. */
static tg_attempt_facts gather_facts(const live_attempt *self) {
    const tg_parts *parts = self->parts;
    const tg_attempt *record = self->context.record;
    tg_attempt_facts facts = {
        .lifecycle = &self->lifecycle,
        .first_pid = tg_tree_first_pid(self->tree),
        .ended_at = tg_clock_wall(),
        .nan_origin = tg_nan_origin(parts->nan),
        .trained_before = has_trained_before(&self->context),
        .loaded_pytorch = tg_monitor_progress(self->own.monitor)->reported || record->asks_resume_point ||
                          record->resume || self->channel.block->files.skipped || has_loaded_pytorch(record)};
    tg_monitor_tell_facts(self->own.monitor, &facts);
    tg_job_events_tell_facts(self->events, &facts);
    return facts;
}

/* After a success, what the job has detached lives on, as under a shell. A hunt goes on to its next trial. */
static void release_if_finished(live_attempt *self) {
    static tg_outcome outcome;
    static tg_ranks ranks;
    tg_attempt_facts facts = gather_facts(self);
    tg_outcome_decide(&facts, &outcome, &ranks);
    self->has_released =
        outcome.ended == TG_ENDED_FINISHED && !self->parts->run.history->settings.hunt.is_trial;
    if (self->has_released)
        tg_tree_release_detached(self->tree);
}

static void act(live_attempt *self, tg_action action, const tg_input *input) {
    const tg_lifecycle *lifecycle = &self->lifecycle;
    switch (action) {
    case TG_ACTION_NONE:
        break;
    case TG_ACTION_PASS_AND_OFFER:
        tg_notice("the job has not stopped yet; one more Ctrl-C kills it");
        tg_tree_signal(self->tree, input->signal, input->shared);
        break;
    case TG_ACTION_PASS_SIGNAL:
        if (input->signal == TG_SIGNAL_RESIZE)
            tg_output_resize(self->output);
        tg_tree_signal(self->tree, input->signal, input->shared);
        break;
    case TG_ACTION_PASS_STOP:
        tg_tree_signal(self->tree, lifecycle->stop.signal, lifecycle->stop.shared);
        break;
    case TG_ACTION_CLEAR:
        release_if_finished(self);
        if (tg_tree_list(self->tree, &(int64_t){0}, 1))
            tg_notice("the job has ended, but left processes running; ending them too");
        tg_tree_signal(self->tree, TG_SIGNAL_TERMINATE, false);
        break;
    case TG_ACTION_KILL_OVERDUE:
        tg_notice("the job neither stopped nor moved for %s after %s (--grace); killing it",
                  tg_text_duration(lifecycle->grace).text, tg_signal_name(lifecycle->stop.signal));
        tg_tree_kill(self->tree);
        break;
    case TG_ACTION_KILL:
        tg_tree_kill(self->tree);
        break;
    }
}

static tg_signal_hold find_hold(live_attempt *self, const tg_input *input, double now) {
    bool was_held = self->lifecycle.held[input->signal].why == TG_HOLD_FOR_SNAPSHOT;
    if (tg_snapshots_warn_job(self->parts->snapshots, input, was_held, now))
        return TG_HOLD_FOR_SNAPSHOT;
    return tg_slurm_job_holds(self->parts->slurm, self->tree, input->signal) ? TG_HOLD_FOR_SLURM
                                                                             : TG_HOLD_NONE;
}

/* Gives the lifecycle an input, and does what it answers. Returns whether there was one. */
static bool feed(live_attempt *self, tg_input input) {
    double now = tg_clock_now();
    if (input.kind == TG_INPUT_SIGNAL)
        input.hold = find_hold(self, &input, now);
    act(self, tg_lifecycle_feed(&self->lifecycle, &input, now), &input);
    return input.kind != TG_INPUT_NONE;
}

static void take_inputs(live_attempt *self) {
    for (tg_input input; self->lifecycle.state != TG_STATE_DONE && tg_queue_take(&input);) {
        if (input.kind == TG_INPUT_FIRST_ENDED) /* that process may be a rank, or have outlived a trainer */
            feed(self, tg_monitor_read(self->own.monitor, true));
        feed(self, input);
    }
}

static void kill_if_resume_failed(live_attempt *self) {
    if (self->context.record->resume == TG_RESUME_FAILED)
        feed(self, TG_INPUT_KILL_AS(RESUME_FAILED));
}

/* Returns whether there were any. */
static bool take_events(live_attempt *self, double now) {
    int taken = 0;
    /* One more than the channel holds, since receiving an event is what acknowledges the one before. */
    for (const tg_event *event; taken <= TG_CHANNEL_EVENTS && (event = tg_job_events_receive(self->events));
         taken++) {
        if (event->kind == TG_EVENT_FAULT || event->kind == TG_EVENT_EXCEPTION ||
            event->kind == TG_EVENT_RANK_ENDED)
            feed(self, tg_monitor_read(self->own.monitor, true));
        feed(self, tg_job_events_dispatch(self->events, now));
        kill_if_resume_failed(self);
    }
    return taken > 0;
}

static void release_signals_held_for_snapshot(live_attempt *self, double now) {
    for (tg_signal signal = 0; signal < TG_SIGNAL_COUNT; signal++) {
        if (self->lifecycle.held[signal].why != TG_HOLD_FOR_SNAPSHOT || self->lifecycle.first_ended ||
            tg_snapshots_defer_signals(self->parts->snapshots, now))
            continue;
        feed(self, (tg_input){.kind = TG_INPUT_SIGNAL, .signal = signal});
        feed(self, TG_INPUT(ACTIVITY)); /* its grace starts now */
    }
}

static void follow_trends(live_attempt *self, double now) {
    tg_meter_trends trends = tg_meter_take_trends(self->own.meter);
    if (trends.is_snapshot_due)
        tg_snapshots_take_soon(self->parts->snapshots, now);
    if (trends.is_sharp)
        tg_snapshots_write_early(self->parts->snapshots, trends.calm_step, now);
    tg_checkpoints_follow_loss(self->parts->checkpoints, trends.calm_step, &trends.jump);
}

/* One pass of the event loop. Nothing in it waits for the job, a disk, a pipe or a driver: tasks, helpers and
 * the recorder's threads do that. Returns whether the job may be waiting for the next. */
static bool tick(live_attempt *self, double now) {
    const tg_parts *parts = self->parts;
    const tg_attempt_context *context = &self->context;
    tg_monitor *monitor = self->own.monitor;
    const tg_overall_progress *progress = tg_monitor_progress(monitor);

    feed(self, tg_monitor_read(monitor, false));
    tg_surroundings surroundings = {.meter = self->own.meter,
                                    .peers = tg_nodes_activity(parts->nodes, now),
                                    .awaits_slurm = tg_slurm_job_is_asking(parts->slurm)};
    feed(self, tg_monitor_tick(monitor, surroundings, now));
    take_inputs(self);
    bool is_busy = take_events(self, now);
    is_busy |= tg_resume_tick(parts->resume, now);
    kill_if_resume_failed(self);
    bool is_running = tg_lifecycle_is_running(&self->lifecycle);
    if (is_running && !tg_failures_has_report(&progress->failures))
        tg_remedies_judge(parts->remedies, tg_silence_seconds(tg_monitor_silence(monitor)));

    tg_meter_tick(self->own.meter, self->tree, &self->channel, now);
    follow_trends(self, now);
    is_busy |= tg_snapshots_tick(parts->snapshots, now);
    release_signals_held_for_snapshot(self, now);
    tg_checkpoints_tick(parts->checkpoints, context, now);
    tg_outlook_tick(&self->outlook, context, parts->checkpoints, now);
    feed(self, tg_rehearsal_tick(&self->rehearsal, context));
    is_busy |= self->rehearsal.is_ready;
    tg_standby_tick(parts->standby, &self->channel, progress->stepping && is_running, now);
    tg_inputs_tick(parts->inputs, progress->stepping, now);
    tg_files_tick(parts->files, context);
    tg_disk_tick(self->own.disk, now);

    while (feed(self, tg_slurm_job_tick(parts->slurm, context, false)))
        continue;
    feed(self, tg_nodes_tick(parts->nodes, context, monitor, tg_slurm_job_is_asking(parts->slurm), now));
    feed(self, TG_INPUT(TICK));
    tg_recorder_tick();
    return is_busy;
}

static void decide_outcome(live_attempt *self) {
    const tg_context *run = self->context.run;
    tg_attempt *record = self->context.record;
    tg_attempt_facts facts = gather_facts(self);
    if (tg_roster_first_side_abort(facts.roster))
        facts.abort_means = tg_diagnosis_read_abort(run->folder->own, record->number);
    tg_outcome_decide(&facts, &record->outcome, &record->ranks);
    if (record->outcome.ended == TG_ENDED_FINISHED && facts.failures->has_passed_over)
        tg_notice("a trainer failed, and the job went on to another training and exited with 0. In a shell "
                  "script, `set -e` lets us see such a failure and resume");
}

/* Once no process of the job is left. */
static void wind_up(live_attempt *self) {
    const tg_parts *parts = self->parts;
    tg_outcome *outcome = &self->context.record->outcome;
    tg_monitor_finish(self->own.monitor);
    if (self->has_released)
        tg_output_leave_open(self->output);
    self->channel.block->is_closed = 1;
    tg_output_finish(self->output,
                     self->lifecycle.stop.is_asked ? tg_queue_stops() : tg_queue_waiting_stops());
    decide_outcome(self);
    tg_resume_take_exit(parts->resume, tg_clock_now());
    if (outcome->ended == TG_ENDED_FINISHED && self->context.record->resume == TG_RESUME_FAILED) {
        kill_if_resume_failed(self);
        decide_outcome(self);
    }
    tg_meter_finish(self->own.meter, outcome);
    tg_tree_free(self->tree);
    tg_resume_finish(parts->resume);
    tg_injection_offer(&parts->run, tg_silence_awaited_gpu(tg_monitor_silence(self->own.monitor)));
}

static void wake_at_each_ring(void *context) {
    live_attempt *self = context;
    tg_bell *bell = &self->channel.block->bell;
    for (uint32_t heard = 0; self->is_watched;) {
        tg_bell_wait(bell, heard, 1);
        if (*bell != heard) {
            heard = *bell;
            tg_queue_wake();
        }
    }
}

static tg_attempt_result watch(live_attempt *self) {
    const tg_lifecycle *lifecycle = &self->lifecycle;
    self->is_watched = true;
    tg_task_start(&self->listener, wake_at_each_ring, self);
    for (bool is_busy = false; lifecycle->state != TG_STATE_DONE; is_busy = tick(self, tg_clock_now()))
        tg_queue_wait(is_busy ? busy_tick_seconds : tick_seconds);
    self->is_watched = false;
    tg_bell_ring(&self->channel.block->bell);
    while (feed(self, tg_slurm_job_tick(self->parts->slurm, &self->context, true)))
        continue;
    self->context.record->warm &= !tg_standby_went_cold(self->parts->standby);
    if (lifecycle->gave_up)
        decide_outcome(self);
    else
        wind_up(self);
    return (tg_attempt_result){.is_made = true,
                               .has_started = true,
                               .stop_asked = lifecycle->stop.is_asked,
                               .stop = lifecycle->stop.signal,
                               .resume_failed = lifecycle->resume_failed,
                               .left_running = lifecycle->gave_up,
                               .first_step_time = tg_monitor_first_step_time(self->own.monitor),
                               .progress_time =
                                   tg_silence_progress_time(tg_monitor_silence(self->own.monitor))};
}

static bool open_parts(live_attempt *self, const tg_parts *parts, const tg_plan *plan, tg_attempt *record) {
    self->parts = parts;
    self->lifecycle = (tg_lifecycle){.grace = parts->run.history->settings.grace,
                                     .scheduled = tg_slurm_job_is_batch(parts->slurm)};
    self->context = (tg_attempt_context){.run = &parts->run,
                                         .plan = plan,
                                         .record = record,
                                         .started = tg_clock_now(),
                                         .lifecycle = &self->lifecycle,
                                         .channel = &self->channel};
    self->own = (tg_attempt_parts){.monitor = tg_monitor_open(&self->context, parts->pace),
                                   .meter = tg_meter_start(&parts->run, tg_fence_avoided(parts->fence)),
                                   .disk = tg_disk_open(&self->context, parts->remedies),
                                   .outlook = &self->outlook};
    self->events = tg_job_events_open(parts, &self->own, &self->context);
    return self->own.monitor && self->own.meter && self->own.disk && self->events;
}

static void close_parts(live_attempt *self) {
    tg_task_collect(&self->listener, true);
    tg_disk_close(self->own.disk);
    tg_job_events_close(self->events);
    tg_monitor_close(self->own.monitor);
    tg_snapshots_detach(self->parts->snapshots);
    tg_channel_close(&self->channel);
    free(self);
}

tg_attempt_result tg_attempt_run(const tg_parts *parts, const tg_plan *plan, bool automatic) {
    tg_attempt_result result = {.is_made = true, .failure.text = "out of memory"};
    live_attempt *self = calloc(1, sizeof *self);
    tg_attempt *record = self ? tg_history_add_attempt(parts->run.history) : NULL;
    if (!record) {
        free(self);
        return result;
    }
    tg_launch launch = {0};
    if (open_parts(self, parts, plan, record))
        launch = tg_launch_job(parts, &self->context, automatic, &result.failure);
    self->context.tree = self->tree = launch.tree;
    self->context.output = self->output = launch.output;
    if (launch.tree) {
        result = watch(self);
    } else {
        tg_outcome_decide_unstarted(launch.shell_code ? launch.shell_code : TG_EXIT_OWN_FAILURE,
                                    &record->outcome);
        if (self->own.meter)
            tg_meter_finish(self->own.meter, &record->outcome);
        if (launch.output)
            tg_output_finish(launch.output, NULL);
    }
    /* Threads may be stuck on a process that cannot be killed, and they keep all that they use. */
    if (!result.left_running)
        close_parts(self);
    return result; // NOLINT(clang-analyzer-unix.Malloc)
}
