#include "supervise/supervise.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "os/clock.h"
#include "recover/feedback.h"
#include "recover/plan.h"
#include "store/room.h"
#include "supervise/allocation.h"
#include "supervise/attempt.h"
#include "supervise/checks.h"
#include "supervise/diagnosis.h"
#include "supervise/environment.h"
#include "supervise/files.h"
#include "supervise/inputs.h"
#include "supervise/nans.h"
#include "supervise/nodes.h"
#include "supervise/remedies.h"
#include "supervise/reproducer.h"
#include "supervise/snapshots.h"
#include "supervise/standby.h"
#include "supervise/stop.h"
#include "supervise/upkeep.h"

static tg_run the_run; /* the thread that waits for signals outlives tg_supervise */

const atomic_int *tg_supervise_stops(void) {
    return &the_run.mailbox.stops;
}

/* From the newest checkpoint, or from when this attempt got to work, to its last progress. */
static double lost_seconds(const tg_run *run, const tg_attempt *attempt, const tg_attempt_result *result) {
    bool ran_to_its_end = attempt->outcome.last_step == TG_NO_STEP && attempt->outcome.ended != TG_ENDED_HANG;
    double until = ran_to_its_end ? attempt->started + attempt->outcome.seconds : result->progress_time;
    double since = fmax(attempt->started, result->first_step_time);
    return fmax(0, until - (run->newest.exists ? fmax(since, run->newest.time) : since));
}

static bool lacked_room(const tg_run *run, const char *saved) {
    tg_file_info info;
    return saved[0] && tg_file_describe(saved, &info, NULL) && !tg_room_allows(run->folder->path, info.size);
}

static void end_run(tg_run *run, tg_run_state state, int64_t exit_code, const char *reason) {
    tg_standby_close(run->standby);
    tg_snapshots_close(run);
    tg_files_close(run, state == TG_RUN_FINISHED);
    tg_inputs_close(run, state == TG_RUN_FINISHED);
    tg_rounds_end(run, state, exit_code, reason);
    if (state == TG_RUN_FAILED)
        tg_run_advise(run);
    run->history->state = state;
    run->history->exit_code = exit_code;
    TG_FORMAT(run->history->reason, "%s", reason);
    tg_allocation_end(run);
    tg_run_record(run, TG_RECORD_END);
    tg_journal_sync(&run->folder->journal);
    tg_allocation_leave(run);
}

static void end_interrupted(tg_run *run, int64_t exit_code, const char *cause) {
    char reason[200];
    TG_FORMAT(reason, "stopped by %s", run->mailbox.stop_requested ? "`trainguard stop`" : cause);
    end_run(run, TG_RUN_INTERRUPTED, exit_code, reason);
}

/* Records how an attempt ended, and either ends the run or fills in the plan for the next. */
static bool conclude(tg_run *run, const tg_attempt_result *result, tg_plan *plan) {
    tg_history *history = run->history;
    tg_attempt *attempt = tg_history_last(history);
    const tg_outcome *outcome = &attempt->outcome;
    bool failed = outcome->ended == TG_ENDED_CRASH || outcome->ended == TG_ENDED_HANG;
    if (failed && outcome->diverged)
        tg_nans_conclude(attempt);
    else if (failed)
        tg_diagnosis_conclude(run);
    if (failed && !result->left_running)
        tg_reproducer_conclude(run);
    if (failed)
        tg_feedback_failure(history);
    /* Before the store is emptied, so that no power cut leaves an unfinished run without its generations. */
    if (outcome->ended == TG_ENDED_FINISHED) {
        attempt->unkept[0] = '\0';
        tg_run_record(run, TG_RECORD_OUTCOME);
        tg_journal_sync(&run->folder->journal);
    }
    tg_error error;
    bool settled =
        !result->left_running && tg_upkeep_settle(run,
                                                  outcome->ended == TG_ENDED_FINISHED ? TG_UPKEEP_FINISH
                                                  : result->resume_failed             ? TG_UPKEEP_DISOWN
                                                                                      : TG_UPKEEP_RESTORE,
                                                  &error);
    if (outcome->ended == TG_ENDED_FINISHED && !result->left_running) {
        tg_remedies_judge(run);
        tg_upkeep_announce(run);
        if (!settled)
            tg_run_notice(run, "%s", error.text);
        end_run(run, TG_RUN_FINISHED, 0, "");
        return false;
    }
    if (run->newest.exists || !lacked_room(run, attempt->unkept))
        attempt->unkept[0] = '\0';
    attempt->lost_seconds = lost_seconds(run, attempt, result);
    if (failed)
        tg_remedies_review(run);
    if (failed && !result->left_running)
        tg_checks_after(run);
    if (failed)
        tg_allocation_advise(run);
    tg_run_record(run, TG_RECORD_OUTCOME);
    tg_remedies_judge(run);
    tg_upkeep_announce(run);

    tg_signal stop;
    if (result->left_running) {
        end_run(
            run, TG_RUN_FAILED, outcome->exit.code ? outcome->exit.code : 1,
            "a process of the job cannot be killed; it is probably stuck in a driver, which a reboot clears");
    } else if (result->resume_failed) {
        /* The kill was ours; what the job last said for itself is the failure before. */
        int64_t code = attempt->number > 1 ? attempt[-1].outcome.exit.code : 0;
        end_run(run, TG_RUN_FAILED, code ? code : outcome->exit.code, tg_recover_why_stopped(attempt));
    } else if (!failed || result->stop_asked) {
        end_interrupted(run, outcome->exit.code,
                        result->stop_asked   ? tg_signal_name(result->stop)
                        : outcome->exit.code ? outcome->exit.words
                                             : "a warning signal");
    } else if (!settled) {
        end_run(run, TG_RUN_FAILED, outcome->exit.code, error.text);
    } else if (!tg_remedies_plan(run, plan, &stop)) {
        end_interrupted(run, tg_signal_exit_code(stop), tg_signal_name(stop));
    } else {
        if (plan->restart)
            return true;
        end_run(run, TG_RUN_FAILED, outcome->exit.code, plan->reason);
    }
    return false;
}

/* Fills in the plan for a run that the user starts or resumes, or ends it. */
static bool take_up(tg_run *run, tg_plan *plan) {
    tg_error error;
    bool settled = tg_upkeep_settle(run, TG_UPKEEP_RESTORE, &error);
    tg_upkeep_announce(run);
    if (settled)
        tg_recover_plan_start(run->history, &run->newest, plan);
    if (!settled || !plan->restart)
        end_run(run, TG_RUN_FAILED, TG_EXIT_OWN_FAILURE, settled ? plan->reason : error.text);
    return settled && plan->restart;
}

/* What came of an attempt on this machine. */
typedef struct {
    bool made, started;
    tg_attempt_result result;
    tg_error failure; /* why it was not started */
} turn;

/* One machine's decision, which with several nodes one of them makes for all. */
static bool decide(tg_run *run, const turn *last, bool concludes, tg_plan *plan) {
    if (!concludes)
        return take_up(run, plan);
    if (!last->made || last->started)
        return conclude(run, &last->result, plan);
    if (run->history->attempt_count)
        tg_run_record(run, TG_RECORD_OUTCOME);
    end_run(run, TG_RUN_FAILED, last->result.shell_code, last->failure.text);
    return false;
}

/* Either fills in the plan for the next attempt, or ends the run. */
static bool go_on(tg_run *run, turn *last, tg_plan *plan, bool *automatic) {
    bool has_finished = last->made && run->history->attempt_count &&
                        tg_history_last(run->history)->outcome.ended == TG_ENDED_FINISHED;
    if (!has_finished && !last->result.left_running)
        tg_files_settle(run);
    if (!run->nodes)
        return decide(run, last, *automatic = last->made, plan);
    if (last->made)
        tg_nodes_post_ending(run, &last->result);
    tg_meeting meeting = tg_meeting_hold(run, last->made, &last->result);
    if (meeting != TG_MEETING_DECIDED) {
        if (!decide(run, last, meeting == TG_MEETING_CONCLUDE, plan))
            return false;
        tg_rounds_start(run, plan, meeting == TG_MEETING_CONCLUDE);
    }
    const tg_decision *decision = &run->nodes->decision;
    *plan = decision->plan;
    *automatic = decision->automatic;
    if (!plan->restart)
        end_run(run, decision->state, decision->exit_code, plan->reason);
    return plan->restart;
}

static void note_failed_start(tg_run *run, tg_attempt_result *result) {
    tg_attempt *attempt = tg_history_last(run->history);
    result->shell_code = result->shell_code ? result->shell_code : TG_EXIT_OWN_FAILURE;
    if (attempt && attempt->outcome.ended == TG_ENDED_NOT_YET) {
        attempt->outcome.ended = TG_ENDED_CRASH;
        attempt->outcome.exit.code = result->shell_code;
    }
}

static void make_attempts(tg_run *run) {
    tg_plan plan;
    tg_signal stop;
    turn last = {0};
    for (bool automatic; go_on(run, &last, &plan, &automatic); last.made = true) {
        if (!last.made) {
            tg_checks_before(run);
            run->standby = tg_standby_open(run);
        }
        tg_remedies_prepare(run);
        if (!tg_run_pause(run, plan.delay, &stop)) {
            end_interrupted(run, tg_signal_exit_code(stop), tg_signal_name(stop));
            return;
        }
        if (!tg_inputs_prepare(run, &plan, automatic) || !tg_files_secure(run, &plan)) {
            int64_t code = last.made ? tg_history_last(run->history)->outcome.exit.code : 0;
            end_run(run, TG_RUN_FAILED, code ? code : TG_EXIT_OWN_FAILURE, plan.reason);
            return;
        }
        if (!(last.started = tg_attempt_run(run, &plan, automatic, &last.result, &last.failure)))
            note_failed_start(run, &last.result);
    }
}

bool tg_supervise(tg_run_folder *folder, tg_history *history, char *const *command, tg_announce *announce,
                  void *context, tg_error *error) {
    tg_run *run = &the_run;
    run->folder = folder;
    run->history = history;
    run->command = command;
    run->announce = announce;
    run->context = context;
    run->hang.hang_after = history->settings.hang_after;
    memcpy(run->hang.usual_quiet, history->settings.hunt.silences, sizeof run->hang.usual_quiet);
    tg_mailbox_open(&run->mailbox);
    tg_allocation_open(run);
    if (!tg_mailbox_watch_signals(&run->mailbox, error))
        return false;
    tg_stop_listen(folder->path, &run->mailbox);

    history->state = TG_RUN_RUNNING;
    tg_run_record(run, TG_RECORD_RUN);
    tg_error failure;
    if (!tg_environment_find_layer(run->layer, &failure)) {
        run->layer[0] = '\0';
        tg_run_notice(run,
                      "the in-job layer is missing (%s), so the job is watched only from outside. "
                      "Installing trainguard again mends that",
                      failure.text);
    }
    if (!tg_rounds_open(run, error))
        return false;
    tg_remedies_start(run);
    run->snapshots = tg_snapshots_open(run);
    run->files = tg_files_open(run);
    make_attempts(run);
    tg_step_log_close(&run->step_log);
    tg_rounds_close(run);
    return true;
}
