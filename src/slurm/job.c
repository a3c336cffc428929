#include "slurm/job.h"

#include <stdlib.h>

#include "base/text.h"
#include "journal/claim.h"
#include "launcher/options.h"
#include "os/clock.h"
#include "os/shell.h"
#include "slurm/scontrol.h"

/* Slurm's own SIGKILL comes 30 s after its SIGTERM, unless the cluster sets another KillWait. */
static const double patience = 15, seconds_to_leave = 10;

struct tg_slurm_job {
    const tg_context *run;
    bool interactive; /* a person is at the terminal, and the job is their session */
    struct {
        tg_task task;
        char job[sizeof((tg_slurm *)0)->job];
        tg_signal_tally signals;
        tg_slurm_answer answer;
    } question;
    tg_warning warning;
    tg_signal warning_signal;
    int told_attempt; /* the newest that knows of the warning */
    tg_urge urged;    /* that attempt */
    bool is_ending;   /* Slurm has begun to end the job */
};

tg_slurm_job *tg_slurm_job_open(const tg_context *run) {
    tg_slurm *slurm = &run->history->slurm;
    slurm->queued = false;
    bool is_in_job = !run->history->settings.hunt.is_trial && tg_scontrol_identify(slurm);
    tg_slurm_job *self = is_in_job ? calloc(1, sizeof *self) : NULL;
    if (!self)
        return NULL;
    self->run = run;
    self->interactive = tg_file_is_terminal(tg_file_standard(TG_STANDARD_INPUT));
    TG_FORMAT(self->question.job, "%s", slurm->job);
    return self;
}

bool tg_slurm_job_is_batch(const tg_slurm_job *self) {
    return self && !self->interactive;
}

static void ask(void *context) {
    tg_slurm_job *self = context;
    tg_error error;
    tg_scontrol_ask(self->question.job, patience, &self->question.answer, &error);
}

/* Returns whether Slurm is yet to answer for some signal. */
static bool look_into_signals(tg_slurm_job *self, bool wait) {
    do {
        if (tg_task_collect(&self->question.task, wait)) {
            self->warning = tg_requeue_read_signal(&self->question.answer, self->question.signals.time);
            self->warning_signal = self->question.signals.newest;
        }
        tg_signal_tally signals = tg_queue_signals();
        if (!self->question.task.running && !self->warning.cause &&
            self->question.signals.count != signals.count) {
            self->question.signals = signals;
            tg_task_start(&self->question.task, ask, self);
        }
    } while (wait && self->question.task.running);
    return self->question.task.running;
}

bool tg_slurm_job_holds(const tg_slurm_job *self, const tg_tree *tree, tg_signal signal) {
    return tg_slurm_job_is_batch(self) && tg_signal_is_warning(signal) && !tg_tree_catches(tree, signal);
}

static const char *cause_words(tg_requeue_cause cause) {
    return cause == TG_REQUEUE_PREEMPTION ? "a preemption" : "the time limit";
}

/* Returns the release of a signal that is held for us, if there is one. */
static tg_input find_held(const tg_lifecycle *lifecycle) {
    for (tg_signal signal = 0; signal < TG_SIGNAL_COUNT; signal++)
        if (lifecycle->held[signal].why == TG_HOLD_FOR_SLURM)
            return (tg_input){
                .kind = TG_INPUT_RELEASE, .signal = signal, .shared = lifecycle->held[signal].shared};
    return TG_INPUT(NONE);
}

static tg_input urge_job(tg_slurm_job *self, const tg_attempt_context *attempt) {
    const tg_attempt *record = attempt->record;
    tg_urge urge =
        tg_requeue_urge(&self->warning, self->run->newest, record->outcome.last_step, tg_clock_wall());
    bool is_unheard = find_held(attempt->lifecycle).kind || self->warning.time < record->started;
    if (urge == TG_URGE_NONE && is_unheard)
        urge = TG_URGE_TERMINATE;
    if (urge <= self->urged)
        return TG_INPUT(NONE);
    self->urged = urge;
    if (urge == TG_URGE_KILL) {
        tg_notice("the job has not stopped, and its time is nearly up; killing it");
        return TG_INPUT_KILL_AS(ORDERED);
    }
    if (attempt->lifecycle->stop.signal == TG_SIGNAL_TERMINATE || self->warning_signal == TG_SIGNAL_TERMINATE)
        return TG_INPUT(NONE);
    return (tg_input){.kind = TG_INPUT_SIGNAL, .signal = TG_SIGNAL_TERMINATE};
}

tg_input tg_slurm_job_tick(tg_slurm_job *self, const tg_attempt_context *attempt, bool wait) {
    if (!tg_slurm_job_is_batch(self) || look_into_signals(self, wait))
        return TG_INPUT(NONE);
    if (!self->warning.cause)
        return find_held(attempt->lifecycle);
    if (self->told_attempt == attempt->record->number)
        return attempt->lifecycle->state == TG_STATE_DONE ? TG_INPUT(NONE) : urge_job(self, attempt);
    self->told_attempt = attempt->record->number;
    self->urged = TG_URGE_NONE;
    tg_notice("Slurm warns of %s: job %s ends in %s", cause_words(self->warning.cause), self->question.job,
              tg_text_duration(self->warning.end - self->warning.time).text);
    return (tg_input){.kind = TG_INPUT_WARNING, .signal = self->warning_signal};
}

bool tg_slurm_job_is_asking(const tg_slurm_job *self) {
    return self && self->question.task.running;
}

void tg_slurm_job_advise(const tg_slurm_job *self) {
    if (!self)
        return;
    const tg_context *run = self->run;
    tg_verdict *verdict = &tg_history_last(run->history)->verdict;
    char node[TG_HOST_MAX];
    if (verdict->cause < TG_CAUSE_HARDWARE_CPU || verdict->cause > TG_CAUSE_HARDWARE_POWER ||
        verdict->confidence < TG_LIKELY || !tg_scontrol_name(node, sizeof node, "SLURMD_NODENAME"))
        return;
    const char *job = run->history->slurm.job;
    tg_slurm_answer answer;
    tg_error error;
    tg_scontrol_ask(job, patience, &answer, &error);
    /* An update replaces the list. */
    char list[sizeof answer.excluded + sizeof node], quoted[sizeof list + 16];
    tg_text nodes = TG_TEXT(quoted);
    TG_FORMAT(list, "%s%s%s", answer.excluded, answer.excluded[0] ? "," : "", node);
    tg_shell_quote(&nodes, list);

    verdict->next_step_count += verdict->next_step_count < TG_VERDICT_NEXT_STEPS;
    tg_text step = TG_TEXT(verdict->next_steps[verdict->next_step_count - 1]);
    tg_text_add(&step, "Keep off node %s: sbatch --exclude=%s", node, quoted);
    if (answer.is_batch && answer.may_requeue && !self->interactive)
        tg_text_add(&step,
                    ", or for this job: scontrol requeuehold %s && scontrol update JobId=%s ExcNodeList=%s "
                    "&& scontrol release %s",
                    job, job, quoted, job);
    TG_FORMAT(verdict->urgent_step, "%s", step.data);
}

static void record_requeue(const tg_context *run, tg_requeue_cause cause, bool ours) {
    tg_history *history = run->history;
    bool saved = run->newest->exists && run->newest->attempt > 0;
    tg_requeue requeue = {.time = tg_clock_wall(),
                          .attempt = history->attempt_count,
                          .cause = cause,
                          .ours = ours,
                          .saved_step = saved ? run->newest->step : TG_NO_STEP,
                          .saved_serial = saved ? run->newest->serial : 0};
    TG_FORMAT(requeue.job, "%s", history->slurm.job);
    tg_slurm_add_requeue(&history->slurm, &requeue);
    tg_record(TG_RECORD_REQUEUE);
}

/* Only the job's count of restarts shows what a request did: scontrol can succeed and do nothing, or be hit
 * by the SIGTERM that it has brought on. */
static bool requeue(const tg_context *run, bool if_running, tg_error *error) {
    const tg_slurm *slurm = &run->history->slurm;
    tg_slurm_answer answer;
    tg_error failure;
    tg_recorder_sync(); /* a requeue ends us too */
    bool accepted = tg_scontrol_requeue(slurm->job, if_running, patience, error);
    if (!tg_scontrol_ask(slurm->job, patience, &answer, &failure))
        return accepted;
    if (answer.restarts > slurm->restarts)
        return true;
    return accepted && tg_fail(error, TG_ERROR_OTHER, "it has just been ended");
}

/* Stays meanwhile, since `srun --kill-on-bad-exit` would answer our exit by killing that node's task. */
static bool await_other_node(tg_slurm_job *self) {
    const tg_context *run = self->run;
    tg_signal stop;
    tg_slurm_answer answer;
    tg_error error;
    self->is_ending |= !tg_queue_pause(2 * patience, &stop);
    return tg_scontrol_ask(run->history->slurm.job, patience, &answer, &error) &&
           answer.restarts > run->history->slurm.restarts;
}

void tg_slurm_job_end(tg_slurm_job *self) {
    if (!tg_slurm_job_is_batch(self) || self->run->history->state != TG_RUN_INTERRUPTED ||
        tg_queue_has_stop_command())
        return;
    const tg_context *run = self->run;
    tg_history *history = run->history;
    const char *job = history->slurm.job;
    tg_recorder_sync();
    if (self->question.task.running)
        look_into_signals(self, true);
    tg_slurm_answer answer;
    tg_error error;
    bool answered = tg_scontrol_ask(job, patience, &answer, &error);
    tg_signals_drain(); /* Slurm signals one process after another, and ours may have come last */
    if (!self->warning.cause && tg_queue_signals().count)
        self->warning = tg_requeue_read_signal(&answer, tg_queue_signals().time);
    self->is_ending = answered && !answer.running;
    tg_requeue_cause cause = answer.preempted ? TG_REQUEUE_PREEMPTION : self->warning.cause;
    if (cause) {
        TG_FORMAT(history->reason, "stopped by Slurm for %s", cause_words(cause));
        history->stopped_by_user = false;
    }

    tg_requeue_decision decision;
    tg_requeue_decide(history, run->newest, &self->warning, &answer, &decision);
    char claim[100];
    TG_FORMAT(claim, "requeue-%s-%d-%d", job, (int)history->slurm.restarts, history->attempt_count);
    if (decision.choice == TG_REQUEUE_ALREADY) {
        json_t *another_nodes = tg_claim_read(run->folder->path, claim, NULL);
        record_requeue(run, cause, another_nodes != NULL);
        json_decref(another_nodes);
    } else if (decision.choice == TG_REQUEUE_NO) {
        if (decision.reason[0])
            tg_notice("job %s is not requeued: %s%s%s%s", job, decision.reason, answered ? "" : " (",
                      answered ? "" : error.text, answered ? "" : ")");
    } else if (tg_launcher_tasks() > 1 && tg_launcher_tasks() > run->folder->node_count) {
        tg_notice("job %s is not requeued: its other tasks are separate runs, which may still be saving. "
                  "If they are one job, add --nodes %d",
                  job, tg_launcher_tasks());
    } else if (!tg_run_folder_claim(run->folder, claim)) {
        if (await_other_node(self))
            record_requeue(run, cause, true);
    } else if (requeue(run, decision.choice == TG_REQUEUE_IF_RUNNING, &error)) {
        record_requeue(run, cause, true);
    } else {
        tg_notice("job %s could not be requeued: %s", job, error.text);
    }
}

void tg_slurm_job_leave(const tg_slurm_job *self) {
    tg_signal stop;
    if (self && self->run->history->slurm.queued && !self->is_ending)
        tg_queue_pause(seconds_to_leave, &stop);
}
