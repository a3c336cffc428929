/* Watches an attempt from outside: reads its pulse, surveys its silences, and acts on a hang. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "os/clock.h"
#include "os/fault.h"
#include "recover/plan.h"
#include "supervise/allocation.h"
#include "supervise/nodes.h"
#include "supervise/ranks.h"
#include "watch/files.h"

static const double slowest_attach = 10;
/* Once a rank has failed, surveys come this often, and this many must find the others stranded. */
static const double stranded_seconds = 1;
enum { STRANDED_SURVEYS = 3 };

static void note_progress(tg_live_attempt *attempt, int steps) {
    tg_monitor *monitor = &attempt->monitor;
    const tg_overall_progress *pulse = &monitor->pulse;
    tg_hang_progress(&attempt->run->hang,
                     pulse->training  ? pulse->phase
                     : pulse->exiting ? TG_PHASE_EXIT
                                      : TG_PHASE_START,
                     steps);
    monitor->silences++;
    /* Exits that follow a rank's failure or our kill are no work that is lost. */
    if (steps || (!pulse->roster.closed && !tg_roster_has_failure(&pulse->roster)))
        monitor->progress_time = tg_clock_wall();
    if (steps && !monitor->first_step_time) {
        monitor->first_step_time = monitor->progress_time;
        monitor->record_due = 0; /* the report takes the end of the start-up from this record */
    }
}

static void read_pulse(tg_live_attempt *attempt, bool reap) {
    tg_monitor *monitor = &attempt->monitor;
    tg_overall_progress *pulse = &monitor->pulse;
    uint64_t steps = pulse->steps, bytes = tg_output_bytes(attempt->run->output);
    bool was_training = pulse->training, was_exiting = pulse->exiting;
    bool progressed = tg_progress_update(pulse, &attempt->channel, reap),
         wrote = bytes != monitor->output_bytes;
    monitor->output_bytes = bytes;
    /* A trainer's output is no progress: a logger's thread can go on talking through its hang. */
    if (progressed || (wrote && !pulse->training) || pulse->training != was_training ||
        pulse->exiting != was_exiting)
        note_progress(attempt, (int)(pulse->steps - steps));
    if (progressed || wrote)
        tg_attempt_feed(attempt, (tg_input){.kind = progressed ? TG_INPUT_PROGRESS : TG_INPUT_ACTIVITY,
                                            .steps = (int)(pulse->steps - steps)});
    tg_outcome *outcome = &attempt->record->outcome;
    if (!pulse->failing)
        outcome->phase = pulse->phase;
    outcome->last_step = pulse->steps ? pulse->step : TG_NO_STEP;
    tg_ranks_turn(attempt);
}

void tg_monitor_reap(tg_live_attempt *attempt) {
    read_pulse(attempt, true);
}

static void record_progress(tg_live_attempt *attempt, double now) {
    tg_monitor *monitor = &attempt->monitor;
    tg_attempt *record = attempt->record;
    record->outcome.seconds = now - attempt->started;
    if (record->saved_serial == monitor->recorded_serial && now < monitor->record_due)
        return;
    monitor->recorded_serial = record->saved_serial;
    monitor->record_due = now + fmin(1 + record->outcome.seconds / 20, 60);
    tg_run_record(attempt->run, TG_RECORD_PROGRESS);
}

static void tell_of_unattached(tg_run *run) {
    if (run->layer[0])
        tg_run_notice(run,
                      "the job's Python did not load our layer (python -I, -E or -S, a replaced PYTHONPATH, "
                      "sudo, or older than 3.9), so its saves are unprotected and its steps unseen");
}

static void take_census(tg_live_attempt *attempt, double now) {
    tg_monitor *monitor = &attempt->monitor;
    tg_process_scan census = tg_process_scan_take(attempt->tree, &attempt->channel);
    if (census.unattached_python != monitor->census.unattached_python)
        monitor->unattached_since = now;
    if (census.unattached_python && now - monitor->unattached_since > slowest_attach &&
        !monitor->pulse.attached)
        tell_of_unattached(attempt->run);
    if (census.processes)
        monitor->census = census;
    monitor->census_due = now + fmin(0.2 + (now - attempt->started) / 2, 30);
}

static bool works_elsewhere(const tg_live_attempt *attempt) {
    return !attempt->monitor.pulse.reported &&
           (attempt->monitor.census.has_client || tg_process_scan_is_client(attempt->run->command[0]));
}

static void survey(void *context) {
    tg_live_attempt *attempt = context;
    tg_monitor *monitor = &attempt->monitor;
    monitor->survey.watch_stamp =
        tg_watch_stamp(attempt->run->history->settings.watches, attempt->run->folder->path);
    monitor->survey.finding = tg_activity_take(monitor->survey.state, &monitor->survey.request);
}

static void start_survey(tg_live_attempt *attempt) {
    tg_monitor *monitor = &attempt->monitor;
    const tg_hang *hang = &attempt->run->hang;
    if (!monitor->survey.state && !(monitor->survey.state = tg_activity_new()))
        return;
    /* A pause cuts a large write short, and unbuffered Python drops the rest. It takes a moment to know that
     * the job's output is held up. */
    bool closely =
        hang->silence >= fmax(tg_hang_limit(hang) / 8, 0.25) && !tg_output_is_blocked(attempt->run->output);
    monitor->survey.silence = monitor->silences;
    monitor->survey.request = (tg_activity_request){
        .tree = attempt->tree,
        .channel = &attempt->channel,
        .phase = hang->phase,
        .limit_given = hang->hang_after,
        .new_silence = hang->surveys == 0,
        .closely = closely,
        .sights = monitor->survey.sights,
        .sight_count = tg_ranks_to_look_at(attempt, monitor->survey.sights),
        .known_ranks = monitor->pulse.roster.count,
        .world_size = attempt->run->folder->node_count ? monitor->pulse.roster.count
                                                       : monitor->pulse.roster.world_size};
    tg_task_start(&monitor->survey.task, &attempt->run->mailbox, survey, attempt);
}

static void end_if_stranded(tg_live_attempt *attempt) {
    bool stranded = attempt->machine.state == TG_STATE_RUNNING && !tg_allocation_is_asking(attempt->run) &&
                    attempt->monitor.finding.sign == TG_SIGN_NONE &&
                    tg_roster_is_stranded(&attempt->monitor.pulse.roster) && !attempt->inbox.held_box;
    int before = attempt->monitor.survey.request.new_silence ? 0 : attempt->ranks.stranded_surveys;
    if ((attempt->ranks.stranded_surveys = stranded ? before + 1 : 0) < STRANDED_SURVEYS)
        return;
    tg_run_notice(attempt->run, "a rank has failed, and the others are waiting for it in vain; ending them");
    attempt->ranks.stranded = true;
    tg_attempt_feed(attempt, (tg_input){.kind = TG_INPUT_STRANDED});
}

static void take_survey(tg_live_attempt *attempt) {
    tg_monitor *monitor = &attempt->monitor;
    tg_finding finding = monitor->survey.finding;
    attempt->run->hang.processes = tg_activity_count(monitor->survey.state);
    /* Under this remedy a wait for the GPU looks like any other. */
    bool may_await_gpu = finding.awaits_gpu || tg_history_remedy(attempt->run->history, "blocking-wait");
    tg_sign gpu = tg_gather_gpu_sign(attempt->gather, may_await_gpu);
    if (gpu > finding.sign)
        finding = (tg_finding){.sign = gpu, .why = "its GPU is at work"};
    if (tg_output_is_blocked(attempt->run->output) && finding.sign < TG_SIGN_HOLD)
        finding = (tg_finding){.sign = TG_SIGN_HOLD, .why = "nobody is reading its output"};
    if (monitor->survey.watch_stamp != monitor->watch_stamp) {
        monitor->watch_stamp = monitor->survey.watch_stamp;
        note_progress(attempt, 0);
        finding.sign = TG_SIGN_ADVANCE;
    }
    if (monitor->survey.silence == monitor->silences) {
        tg_nodes_weigh(attempt, &finding);
        if (monitor->survey.silence == monitor->silences)
            tg_hang_surveyed(&attempt->run->hang, (monitor->finding = finding).sign);
        tg_ranks_take_sights(attempt, monitor->survey.sights, monitor->survey.request.sight_count);
        end_if_stranded(attempt);
    }
    if (finding.sign >= TG_SIGN_HOLD)
        tg_attempt_feed(attempt,
                        (tg_input){.kind = finding.interactive ? TG_INPUT_PROMPT : TG_INPUT_ACTIVITY});
}

/* NULL when a kill is allowed. */
static const char *why_only_warn(const tg_live_attempt *attempt) {
    const tg_run *run = attempt->run;
    if (works_elsewhere(attempt))
        return "its work runs outside our process tree, so we will not restart it";
    if (run->hang.hang_after > 0 || run->history->settings.hunt.is_trial ||
        (attempt->monitor.pulse.stepping && run->hang.phase == TG_PHASE_EXIT))
        return NULL;
    if (!attempt->monitor.pulse.stepping &&
        !(attempt->monitor.pulse.training && attempt->record->from_step > 0))
        return "we cannot see its steps, so we only warn (--hang-after SECONDS allows a restart)";
    if (!tg_recover_can_resume(run->history, &run->newest))
        return "we know of no checkpoint that it resumes from, so we only warn (--hang-after SECONDS allows "
               "a kill)";
    return NULL;
}

static void warn(tg_live_attempt *attempt) {
    const tg_hang *hang = &attempt->run->hang;
    const char *only_warn = why_only_warn(attempt);
    char action[200];
    if (only_warn)
        TG_FORMAT(action, "%s", only_warn);
    else
        TG_FORMAT(action, "we will end it if nothing has moved after %s",
                  tg_text_duration(tg_hang_limit(hang)).text);
    tg_run_notice_of(attempt->run, TG_TOPIC_HANG, "no progress for %s%s%s; %s. Stacks: %s",
                     tg_text_duration(hang->silence).text, attempt->monitor.pulse.training ? " " : "",
                     attempt->monitor.pulse.training ? tg_phase_words(hang->phase) : "", action,
                     attempt->monitor.stacks.order.path);
}

/* A job that has finished and hangs on its way out has finished: it gets the exit code that it meant. */
static bool force_exit(tg_live_attempt *attempt) {
    bool forced = false;
    for (int slot = 0; slot < tg_channel_slot_count(&attempt->channel); slot++) {
        tg_progress progress;
        if (tg_channel_read_slot(&attempt->channel, slot, &progress) && progress.phase == TG_PHASE_EXIT &&
            tg_process_is_alive(progress.process))
            forced |= tg_fault_force_exit(progress.process.pid, progress.exit_code);
    }
    if (forced)
        tg_run_notice(attempt->run, "the script has ended, but Python hung on its way out; making it exit");
    return forced;
}

static void end_hang(tg_live_attempt *attempt) {
    tg_monitor *monitor = &attempt->monitor;
    tg_hang *hang = &attempt->run->hang;
    if (hang->phase == TG_PHASE_EXIT && monitor->forced_silence != monitor->silences && force_exit(attempt)) {
        tg_hang_progress(hang, TG_PHASE_EXIT, 0);
        monitor->forced_silence = ++monitor->silences;
        return;
    }
    tg_outcome *outcome = &attempt->record->outcome;
    outcome->silent_seconds = hang->silence;
    if (!monitor->stacks.task.running)
        TG_FORMAT(outcome->stuck, "%s", monitor->stacks.summary.text);
    if (!monitor->stacks.task.running && monitor->stacks.dumped)
        TG_FORMAT(outcome->dump, TG_HANG_DUMP);
    tg_attempt_feed(attempt, (tg_input){.kind = TG_INPUT_HUNG});
}

/* A node that may only warn still tells the others that its part is overdue. A hung exit is its own affair.
 */
static bool may_end_hang(tg_live_attempt *attempt) {
    bool is_exit = attempt->run->hang.phase == TG_PHASE_EXIT &&
                   attempt->monitor.forced_silence != attempt->monitor.silences;
    return (is_exit || tg_nodes_agree_on_hang(attempt)) && !why_only_warn(attempt);
}

static void judge_silence(tg_live_attempt *attempt, double now) {
    tg_monitor *monitor = &attempt->monitor;
    tg_hang *hang = &attempt->run->hang;
    tg_hang_verdict verdict = tg_hang_tick(hang, now);
    tg_monitor_collect_stacks(attempt, false);
    if (tg_task_collect(&monitor->survey.task, false)) {
        take_survey(attempt);
        if (verdict == TG_HANG_OVERDUE)
            return; /* what it found may change that */
    }
    /* Not both at once: each would take the other's pauses for a debugger's. */
    bool idle = !monitor->survey.task.running && !monitor->stacks.task.running;
    if (attempt->machine.state != TG_STATE_RUNNING) {
        if (idle && attempt->machine.state == TG_STATE_STOPPING && hang->silence - hang->surveyed >= 0.5)
            start_survey(attempt);
        return;
    }
    if (verdict == TG_HANG_EXPLAIN && (monitor->pulse.stepping || hang->hang_after > 0) &&
        !monitor->finding.interactive && monitor->finding.why)
        tg_run_notice(attempt->run, "progress is overdue, but %s: waiting", monitor->finding.why);
    if (verdict == TG_HANG_WARN)
        monitor->warn_silence = monitor->silences;

    bool doomed = verdict == TG_HANG_OVERDUE && (attempt->run->nodes || !why_only_warn(attempt));
    bool stacks_are_final = monitor->stacks.before_kill && monitor->stacks.silence == monitor->silences;
    bool wedged = hang->silence - hang->surveyed > tg_hang_limit(hang) + TG_STACKS_DEADLINE;
    if (doomed && ((stacks_are_final && idle) || wedged) && may_end_hang(attempt)) {
        end_hang(attempt);
    } else if (idle && monitor->stacks.wanted) {
        monitor->stacks.wanted = false;
        tg_monitor_start_stacks(attempt, false);
    } else if (idle && monitor->warn_silence == monitor->silences) {
        monitor->warn_silence = 0;
        tg_monitor_start_stacks(attempt, false);
        warn(attempt);
    } else if (idle && doomed && !stacks_are_final) {
        tg_monitor_start_stacks(attempt, true);
    } else if (idle && (tg_hang_wants_survey(hang) || (hang->silence - hang->surveyed >= stranded_seconds &&
                                                       tg_roster_has_failure(&monitor->pulse.roster)))) {
        start_survey(attempt);
    }
}

void tg_monitor_turn(tg_live_attempt *attempt, double now) {
    tg_monitor *monitor = &attempt->monitor;
    bool reap = now >= monitor->reap_due;
    if (reap)
        monitor->reap_due = now + 1;
    read_pulse(attempt, reap);
    record_progress(attempt, now);
    if (attempt->machine.state == TG_STATE_RUNNING && !monitor->pulse.reported && now >= monitor->census_due)
        take_census(attempt, now);
    if (!attempt->crash_dump.task.running) /* that silence is our doing */
        judge_silence(attempt, now);
}

void tg_monitor_finish(tg_live_attempt *attempt) {
    tg_monitor *monitor = &attempt->monitor;
    tg_task_collect(&monitor->survey.task, true);
    tg_monitor_collect_stacks(attempt, true);
    free(monitor->survey.state);
    read_pulse(attempt, false);
    memcpy(attempt->record->silences, attempt->run->hang.longest_silence, sizeof attempt->record->silences);
    attempt->record->is_pytorch = monitor->pulse.reported;
    attempt->record->elsewhere = works_elsewhere(attempt);
    if (!monitor->pulse.attached && tg_process_scan_is_python(attempt->run->command[0]) &&
        attempt->record->outcome.exit.kind != TG_EXIT_STOPPED)
        tell_of_unattached(attempt->run);
}
