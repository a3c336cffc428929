#include "supervise/conclude.h"

#include <math.h>

#include "recover/feedback.h"
#include "recover/plan.h"
#include "recover/resume.h"
#include "remedy/choose.h"
#include "remedy/diagnosis.h"
#include "remedy/hardware_test.h"
#include "rules/steps.h"
#include "store/room.h"
#include "supervise/fallback.h"

static const tg_run_end going_on = {.state = TG_RUN_RUNNING};

tg_run_end tg_run_end_as(tg_run_state state, int64_t exit_code, const char *reason) {
    tg_run_end end = {.state = state, .exit_code = exit_code};
    TG_FORMAT(end.reason, "%s", reason);
    return end;
}

tg_run_end tg_run_end_stopped(int64_t exit_code, const char *cause) {
    tg_run_end end = {.state = TG_RUN_INTERRUPTED, .exit_code = exit_code};
    TG_FORMAT(end.reason, "stopped by %s", tg_queue_has_stop_command() ? "`trainguard stop`" : cause);
    return end;
}

/* The lost work runs from the newest checkpoint, or from when this attempt got to work, to its
 * last progress. */
static double lost_seconds(const tg_context *run, const tg_attempt *attempt,
                           const tg_attempt_result *result) {
    bool ran_to_its_end = attempt->outcome.last_step == TG_NO_STEP && attempt->outcome.ended != TG_ENDED_HANG;
    double until = ran_to_its_end ? attempt->started + attempt->outcome.seconds : result->progress_time;
    double since = fmax(attempt->started, result->first_step_time);
    return fmax(0, until - (run->newest->exists ? fmax(since, run->newest->time) : since));
}

static bool lacked_room(const tg_context *run, const char *saved) {
    tg_file_info info;
    return saved[0] && tg_file_describe(saved, &info, NULL) && !tg_room_allows(run->folder->path, info.size);
}

static tg_run_end conclude_finish(const tg_parts *parts) {
    tg_history_last(parts->run.history)->unkept[0] = '\0';
    /* Before the store is emptied, so that no power cut leaves an unfinished run without its generations. */
    tg_record(TG_RECORD_OUTCOME);
    tg_recorder_sync();
    tg_error error;
    bool is_emptied = tg_checkpoints_restore(parts->checkpoints, TG_AFTER_FINISH, &error);
    tg_remedies_judge(parts->remedies, 0);
    tg_checkpoints_announce(parts->checkpoints);
    if (!is_emptied)
        tg_notice("%s", error.text);
    return tg_run_end_as(TG_RUN_FINISHED, 0, "");
}

/* Journals an attempt that has not finished, looks into it, and restores the store. Returns false if that
 * fails. */
static bool examine(const tg_parts *parts, const tg_attempt_result *result, tg_error *error) {
    const tg_context *run = &parts->run;
    tg_attempt *attempt = tg_history_last(run->history);
    bool has_failed = tg_outcome_is_failure(&attempt->outcome);
    bool may_experiment = !result->left_running && !result->stop_asked;
    if (has_failed)
        tg_diagnosis_conclude(run, parts->fence);
    /* A failing machine may survive none of what follows. The user hears of it once all that is known. */
    attempt->lost_seconds = lost_seconds(run, attempt, result);
    tg_record_silently(TG_RECORD_ENDING);

    if (has_failed) {
        tg_reproducer_conclude(parts->reproducer, may_experiment);
        tg_feedback_failure(run->history);
    }
    /* An attempt that made no step may have failed over a file that the last hurry left unverified. Of
     * several nodes, the one that restores may not be the one that would verify later. */
    bool hurries = has_failed && attempt->outcome.last_step > 0 && !parts->nodes;
    tg_store_occasion occasion = result->resume_failed ? TG_AFTER_FRESH_START
                                 : hurries             ? TG_IN_A_HURRY
                                                       : TG_AFTER_FAILURE;
    bool is_restored = !result->left_running && tg_checkpoints_restore(parts->checkpoints, occasion, error);
    if (run->newest->exists || !lacked_room(run, attempt->unkept))
        attempt->unkept[0] = '\0';
    attempt->lost_seconds = lost_seconds(run, attempt, result);
    if (has_failed) {
        tg_remedies_offer(run);
        if (may_experiment)
            tg_hardware_test_suspect(run, parts->fence);
        tg_slurm_job_advise(parts->slurm);
        if (!run->history->settings.command_has_secret)
            tg_steps_name_job(&attempt->verdict, run->history->settings.command);
    }
    tg_record(TG_RECORD_OUTCOME);
    tg_remedies_judge(parts->remedies, 0);
    tg_checkpoints_announce(parts->checkpoints);
    return is_restored;
}

void tg_conclude_without_store(const tg_parts *parts, const tg_attempt_result *result) {
    tg_attempt *attempt = tg_history_last(parts->run.history);
    tg_diagnosis_conclude(&parts->run, parts->fence);
    attempt->lost_seconds = lost_seconds(&parts->run, attempt, result);
    tg_record(TG_RECORD_OUTCOME);
}

static tg_run_end conclude_failed_resume(const tg_parts *parts, bool may_go_on, tg_plan *plan) {
    const tg_attempt *attempt = tg_history_last(parts->run.history), *failed = attempt;
    if (may_go_on && tg_fallback_plan(parts, plan))
        return going_on;
    /* The kill was ours; what the job last said for itself is the failure before. */
    while (failed->number > 1 && failed->resume == TG_RESUME_FAILED)
        failed--;
    return tg_run_end_as(TG_RUN_FAILED,
                         failed->outcome.exit.code    ? failed->outcome.exit.code
                         : attempt->outcome.exit.code ? attempt->outcome.exit.code
                                                      : 1,
                         tg_recover_why_stopped(attempt));
}

/* The attempt has failed in a way that ends the run, unless our resume is to blame. */
static tg_run_end conclude_last_failure(const tg_parts *parts, tg_plan *plan) {
    tg_history *history = parts->run.history;
    tg_run_end end = tg_run_end_as(TG_RUN_FAILED, tg_history_last(history)->outcome.exit.code, plan->reason);
    tg_error error;
    if (!tg_recover_blames_resume(history))
        return end;
    tg_resume_blame(history);
    tg_files_undo_top(parts->files);
    bool is_restored = tg_checkpoints_restore(parts->checkpoints, TG_AFTER_FRESH_START, &error);
    tg_checkpoints_announce(parts->checkpoints);
    return is_restored && tg_fallback_plan(parts, plan) ? going_on : end;
}

tg_run_end tg_conclude_attempt(const tg_parts *parts, const tg_attempt_result *result, tg_plan *plan) {
    const tg_attempt *attempt = tg_history_last(parts->run.history);
    if (result->is_made && !result->has_started) {
        if (attempt)
            tg_record(TG_RECORD_OUTCOME);
        int64_t code =
            attempt && attempt->outcome.exit.code ? attempt->outcome.exit.code : TG_EXIT_OWN_FAILURE;
        return tg_run_end_as(TG_RUN_FAILED, code, result->failure.text);
    }
    const tg_outcome *outcome = &attempt->outcome;
    if (outcome->ended == TG_ENDED_FINISHED)
        return conclude_finish(parts);

    tg_error error;
    bool is_restored = examine(parts, result, &error);
    int64_t code = outcome->exit.code;
    if (result->left_running)
        return tg_run_end_as(
            TG_RUN_FAILED, code ? code : 1,
            "a process of the job cannot be killed; it is probably stuck in a driver, which a reboot clears");
    if (result->resume_failed)
        return conclude_failed_resume(parts, is_restored && !result->stop_asked, plan);
    if (result->stop_asked)
        return tg_run_end_stopped(code, tg_signal_name(result->stop));
    if (!tg_outcome_is_failure(outcome) && !outcome->rehearsed)
        return tg_run_end_stopped(code, outcome->stopped_by[0] ? outcome->stopped_by : outcome->exit.words);
    if (!is_restored)
        return tg_run_end_as(TG_RUN_FAILED, code, error.text);
    tg_fallback_anticipate(parts);
    if (outcome->rehearsed) {
        parts->run.history->settings.rehearse = false;
        tg_recover_plan_start(parts->run.history, parts->run.newest, plan);
        return plan->restart ? going_on : tg_run_end_as(TG_RUN_FAILED, code, plan->reason);
    }
    tg_signal stop;
    if (!tg_remedies_plan(parts->remedies, plan, &stop))
        return tg_run_end_stopped(tg_signal_exit_code(stop), tg_signal_name(stop));
    return plan->restart ? going_on : conclude_last_failure(parts, plan);
}

tg_run_end tg_conclude_start(const tg_parts *parts, tg_plan *plan) {
    tg_error error;
    bool is_restored = tg_checkpoints_restore(parts->checkpoints, TG_AFTER_FAILURE, &error);
    tg_checkpoints_announce(parts->checkpoints);
    if (!is_restored)
        return tg_run_end_as(TG_RUN_FAILED, TG_EXIT_OWN_FAILURE, error.text);
    tg_recover_plan_start(parts->run.history, parts->run.newest, plan);
    return plan->restart ? going_on : tg_run_end_as(TG_RUN_FAILED, TG_EXIT_OWN_FAILURE, plan->reason);
}
