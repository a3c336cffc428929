#include "supervise/supervisor.h"

#include <string.h>

#include "launcher/environment.h"
#include "loop/stop_listener.h"
#include "monitor/crash_files.h"
#include "monitor/stacks.h"
#include "os/mounts.h"
#include "readings/gpu_sampler.h"
#include "recover/likeness.h"
#include "remedy/drive_wait.h"
#include "remedy/hardware_test.h"
#include "restart/outlook.h"
#include "restart/rehearsal.h"
#include "supervise/attempt.h"
#include "supervise/conclude.h"
#include "supervise/fallback.h"

const tg_helper *const tg_supervisor_helpers[] = {&tg_store_helper,
                                                  &tg_files_helper,
                                                  &tg_snapshot_check_helper,
                                                  &tg_snapshot_write_helper,
                                                  &tg_stacks_helper,
                                                  &tg_dump_helper,
                                                  &tg_gpu_helper,
                                                  NULL};

typedef struct {
    tg_plan plan;
    bool automatic; /* a restart, not the user's own start */
} next_attempt;

/* One node makes the decision that a lone supervisor would, and the others adopt it. */
static tg_run_end decide_with_nodes(const tg_parts *parts, tg_attempt_result *last, next_attempt *next) {
    if (last->is_made)
        tg_nodes_tell_ending(parts->nodes, last);
    tg_barrier_result duty = tg_nodes_await_all(parts->nodes, last);
    if (duty != TG_BARRIER_DECIDED) {
        bool concludes = duty == TG_BARRIER_CONCLUDE;
        tg_run_end end =
            concludes ? tg_conclude_attempt(parts, last, &next->plan) : tg_conclude_start(parts, &next->plan);
        if (end.state != TG_RUN_RUNNING)
            return end;
        tg_nodes_propose_start(parts->nodes, &next->plan, concludes);
    }
    const tg_decision *decision = tg_nodes_decision(parts->nodes);
    *next = (next_attempt){decision->plan, decision->automatic};
    return tg_run_end_as(decision->plan.restart ? TG_RUN_RUNNING : decision->state, decision->exit_code,
                         decision->plan.reason);
}

/* Returns how the run ends if a drive stays down. Several nodes share a folder, and have their own wait. */
static tg_run_end await_drives(tg_parts *parts, const tg_attempt_result *last) {
    const tg_attempt *attempt = last->has_started ? tg_history_last(parts->run.history) : NULL;
    if (!attempt || !tg_outcome_is_failure(&attempt->outcome) || last->stop_asked || last->left_running ||
        parts->nodes)
        return tg_run_end_as(TG_RUN_RUNNING, 0, "");
    tg_drive_wait wait = tg_drive_await(&parts->run);
    if (wait.acted == TG_ACTED_STOPPED)
        return tg_run_end_stopped(tg_signal_exit_code(wait.stop), tg_signal_name(wait.stop));
    if (wait.acted == TG_ACTED_IN_VAIN)
        return tg_run_end_as(TG_RUN_FAILED, attempt->outcome.exit.code, wait.reason);
    if (wait.has_waited) {
        tg_standby_close(parts->standby);
        parts->standby = tg_standby_open(&parts->run);
    }
    return tg_run_end_as(TG_RUN_RUNNING, 0, "");
}

static tg_run_end decide(tg_parts *parts, tg_attempt_result *last, next_attempt *next) {
    const tg_attempt *attempt = last->is_made ? tg_history_last(parts->run.history) : NULL;
    tg_run_end without_drive = await_drives(parts, last);
    if (without_drive.state != TG_RUN_RUNNING) {
        tg_conclude_without_store(parts, last);
        return without_drive;
    }
    if (!(attempt && attempt->outcome.ended == TG_ENDED_FINISHED) && !last->left_running)
        tg_files_undo_top(parts->files);
    if (parts->nodes)
        return decide_with_nodes(parts, last, next);
    next->automatic = last->is_made;
    return last->is_made ? tg_conclude_attempt(parts, last, &next->plan)
                         : tg_conclude_start(parts, &next->plan);
}

static tg_run_end make_attempts(tg_parts *parts) {
    tg_attempt_result last = {0};
    for (next_attempt next;; last = tg_attempt_run(parts, &next.plan, next.automatic)) {
        tg_run_end end = decide(parts, &last, &next);
        if (end.state != TG_RUN_RUNNING)
            return end;
        if (!last.is_made) {
            tg_hardware_check_before(&parts->run);
            parts->standby = tg_standby_open(&parts->run);
            parts->inputs = tg_inputs_open(&parts->run);
        }
        tg_recorder_flush(); /* the remedies read what the journal's thread has stored */
        tg_remedies_prepare(parts->remedies);
        tg_signal stop;
        if (next.plan.delay > 0 && tg_recover_lost_drive(tg_history_last(parts->run.history)))
            tg_notice("we cannot see which drive is down, so we try again in %s. Ctrl-C stops",
                      tg_text_duration(next.plan.delay).text);
        if (!tg_queue_pause(next.plan.delay, &stop))
            return tg_run_end_stopped(tg_signal_exit_code(stop), tg_signal_name(stop));
        if ((end = await_drives(parts, &last)).state != TG_RUN_RUNNING)
            return end;
        if (!tg_inputs_prepare(parts->inputs, &next.plan, next.automatic) ||
            !tg_files_secure(parts->files, &next.plan)) {
            int64_t code = last.is_made ? tg_history_last(parts->run.history)->outcome.exit.code : 0;
            return tg_run_end_as(TG_RUN_FAILED, code ? code : TG_EXIT_OWN_FAILURE, next.plan.reason);
        }
    }
}

static void end_run(const tg_parts *parts, const tg_run_end *end) {
    tg_history *history = parts->run.history;
    tg_standby_close(parts->standby);
    tg_checkpoints_catch_up(parts->checkpoints);
    tg_snapshots_close(parts->snapshots);
    tg_files_close(parts->files, end->state == TG_RUN_FINISHED);
    tg_inputs_close(parts->inputs, end->state == TG_RUN_FINISHED && !tg_history_kept_jump(history, true));
    tg_nodes_propose_end(parts->nodes, end->state, end->exit_code, end->reason);
    if (end->state != TG_RUN_FINISHED)
        tg_outlook_settle(&parts->run, parts->checkpoints);
    if (end->state != TG_RUN_INTERRUPTED)
        tg_rehearsal_close(&parts->run);
    tg_fallback_note_weights(parts);
    tg_recorder_flush();
    history->state = end->state;
    history->exit_code = end->exit_code;
    TG_FORMAT(history->reason, "%s", end->reason);
    tg_signal_tally signals = tg_queue_signals();
    history->stopped_by_user =
        end->state == TG_RUN_INTERRUPTED &&
        (tg_queue_has_stop_command() || (signals.count && signals.newest == TG_SIGNAL_INTERRUPT));
    tg_slurm_job_end(parts->slurm);
    tg_record(TG_RECORD_END);
    tg_recorder_sync();
    tg_slurm_job_leave(parts->slurm);
    tg_resume_close(parts->resume);
    tg_nodes_close(parts->nodes);
}

static bool open_parts(tg_parts *parts, tg_error *error) {
    tg_context *run = &parts->run;
    parts->snapshots = tg_snapshots_open(run);
    parts->checkpoints = tg_checkpoints_open(run, parts->snapshots);
    parts->resume = tg_resume_open();
    parts->fence = tg_fence_open(run);
    parts->nan = tg_nan_open();
    parts->reproducer = tg_reproducer_open(run, parts->fence);
    if (!parts->snapshots || !parts->checkpoints || !parts->resume || !parts->fence || !parts->nan ||
        !parts->reproducer)
        return tg_fail_no_memory(error);
    run->newest = tg_checkpoints_newest(parts->checkpoints);
    if (run->folder->node_count) {
        parts->nodes = tg_nodes_open(run, parts->checkpoints, error);
        if (!parts->nodes)
            return false;
    }
    parts->remedies = tg_remedies_open(run, parts->fence);
    if (!parts->remedies)
        return tg_fail_no_memory(error);
    if (parts->nodes)
        tg_nodes_follow_with(parts->nodes, parts->remedies);
    parts->files = tg_files_open(run);
    return true;
}

bool tg_supervise(tg_run_folder *folder, tg_history *history, char *const *command,
                  const tg_announcer *announcer, tg_error *error) {
    /* These are static, since threads that are stuck on the job or on a disk outlive this call. */
    static tg_parts parts;
    static tg_hang pace;
    static char layer[TG_PATH_MAX];
    parts.run = (tg_context){.folder = folder, .history = history, .command = command, .layer = layer};
    parts.pace = &pace;
    pace.hang_after = history->settings.hang_after;
    memcpy(pace.usual_quiet, history->settings.hunt.silences, sizeof pace.usual_quiet);
    tg_mounts_remember();
    parts.slurm = tg_slurm_job_open(&parts.run);
    if (!tg_queue_open(error) || !tg_recorder_open(folder, history, announcer, error))
        return false;
    tg_stop_listen(folder->path);

    history->state = TG_RUN_RUNNING;
    history->weights = (tg_last_weights){0};
    /* A command that is typed again, or that a scheduler starts again, has had its rehearsal. */
    for (int at = 0; at < history->attempt_count && history->settings.started_by != TG_STARTED_BY_RESUME;
         at++)
        history->settings.rehearse &= !history->attempts[at].outcome.rehearsed;
    tg_record(TG_RECORD_RUN);
    tg_error failure;
    if (!tg_environment_find_layer(layer, &failure)) {
        layer[0] = '\0';
        tg_notice("the in-job layer is missing (%s), so the job is watched only from outside. "
                  "Installing trainguard again mends that",
                  failure.text);
    }
    tg_recorder_flush();
    bool ok = open_parts(&parts, error);
    if (ok) {
        tg_run_end end = make_attempts(&parts);
        end_run(&parts, &end);
    }
    tg_recorder_close();
    return ok;
}
