#include "supervise/allocation.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/words.h"
#include "journal/claim.h"
#include "launcher/options.h"
#include "os/clock.h"
#include "os/shell.h"
#include "slurm/scontrol.h"

/* Slurm's own SIGKILL comes 30 s after its SIGTERM, unless the cluster sets another KillWait. */
static const double patience = 15, seconds_to_leave = 10;

struct tg_allocation {
    bool interactive; /* a person is at the terminal, and the job is their session */
    int signals_asked;
    struct {
        tg_task task;
        char job[sizeof((tg_slurm *)0)->job];
        double time;
        tg_signal signal;
        tg_slurm_answer answer;
    } question;
    tg_warning warning;
    tg_signal warning_signal;

    /* Of the attempt that is running. */
    struct {
        int number;
        bool told;
        tg_urge urged;
        bool unheard; /* no process had a handler for `signal` */
        tg_input signal;
    } job;
    bool is_ending; /* Slurm has begun to end the job */
};

void tg_allocation_open(tg_run *run) {
    run->history->slurm.queued = false;
    if (!run->history->settings.hunt.is_trial && tg_scontrol_identify(&run->history->slurm) &&
        (run->allocation = calloc(1, sizeof *run->allocation))) {
        run->allocation->interactive = tg_file_is_terminal(tg_file_standard(TG_STANDARD_INPUT));
        TG_FORMAT(run->allocation->question.job, "%s", run->history->slurm.job);
    }
}

static tg_allocation *in_batch(const tg_run *run) {
    return run->allocation && !run->allocation->interactive ? run->allocation : NULL;
}

static void ask(void *context) {
    tg_allocation *self = context;
    tg_error error;
    tg_scontrol_ask(self->question.job, patience, &self->question.answer, &error);
}

/* Returns whether Slurm is yet to answer for some signal. */
static bool look_into_signals(tg_run *run, bool wait) {
    tg_allocation *self = run->allocation;
    do {
        if (tg_task_collect(&self->question.task, wait)) {
            self->warning = tg_requeue_read_signal(&self->question.answer, self->question.time);
            self->warning_signal = self->question.signal;
        }
        if (!self->question.task.running && !self->warning.cause &&
            self->signals_asked != run->mailbox.signals.count) {
            self->signals_asked = run->mailbox.signals.count;
            self->question.time = run->mailbox.signals.time;
            self->question.signal = (tg_signal)run->mailbox.signals.newest;
            tg_task_start(&self->question.task, &run->mailbox, ask, self);
        }
    } while (wait && self->question.task.running);
    return self->question.task.running;
}

static tg_allocation *follow(tg_live_attempt *attempt) {
    tg_allocation *self = in_batch(attempt->run);
    if (self && self->job.number != attempt->record->number) {
        self->job.number = attempt->record->number;
        self->job.told = self->job.unheard = false;
        self->job.urged = TG_URGE_NONE;
        attempt->machine.scheduled = true;
    }
    return self;
}

bool tg_allocation_withholds(tg_live_attempt *attempt, const tg_input *input) {
    tg_allocation *self = follow(attempt);
    if (!self || (input->signal != TG_SIGNAL_USER1 && input->signal != TG_SIGNAL_USER2) ||
        tg_tree_catches(attempt->tree, input->signal))
        return false;
    self->job.signal = *input;
    return self->job.unheard = true;
}

static const char *cause_words(tg_requeue_cause cause) {
    return cause == TG_REQUEUE_PREEMPTION ? "a preemption" : "the time limit";
}

static void tell_machine(tg_live_attempt *attempt, tg_allocation *self) {
    if (!self->warning.cause || self->job.told)
        return;
    self->job.told = true;
    tg_attempt_feed(attempt, (tg_input){.kind = TG_INPUT_WARNING, .signal = self->warning_signal});
    tg_run_notice(attempt->run, "Slurm warns of %s: job %s ends in %s", cause_words(self->warning.cause),
                  self->question.job, tg_text_duration(self->warning.end - self->warning.time).text);
}

void tg_allocation_turn(tg_live_attempt *attempt) {
    tg_run *run = attempt->run;
    tg_allocation *self = follow(attempt);
    if (!self || look_into_signals(run, false))
        return;
    if (!self->warning.cause) {
        if (self->job.unheard)
            tg_tree_signal(attempt->tree, self->job.signal.signal, self->job.signal.shared);
        self->job.unheard = false;
        return;
    }
    tell_machine(attempt, self);
    tg_urge urge =
        tg_requeue_urge(&self->warning, &run->newest, attempt->record->outcome.last_step, tg_clock_wall());
    if (urge == TG_URGE_NONE && (self->job.unheard || self->warning.time < attempt->record->started))
        urge = TG_URGE_TERMINATE;
    if (urge <= self->job.urged)
        return;
    self->job.urged = urge;
    if (urge == TG_URGE_KILL) {
        tg_run_notice(run, "the job has not stopped, and its time is nearly up; killing it");
        tg_attempt_feed(attempt, (tg_input){.kind = TG_INPUT_KILL});
    } else if (attempt->machine.stop != TG_SIGNAL_TERMINATE && self->warning_signal != TG_SIGNAL_TERMINATE) {
        tg_attempt_feed(attempt, (tg_input){.kind = TG_INPUT_SIGNAL, .signal = TG_SIGNAL_TERMINATE});
    }
}

bool tg_allocation_is_asking(const tg_run *run) {
    return run->allocation && run->allocation->question.task.running;
}

void tg_allocation_settle(tg_live_attempt *attempt) {
    tg_allocation *self = follow(attempt);
    if (!self)
        return;
    look_into_signals(attempt->run, true);
    tell_machine(attempt, self);
}

void tg_allocation_advise(tg_run *run) {
    tg_verdict *verdict = &tg_history_last(run->history)->verdict;
    char node[TG_HOST_MAX];
    if (!run->allocation || verdict->cause < TG_CAUSE_HARDWARE_CPU ||
        verdict->cause > TG_CAUSE_HARDWARE_POWER || verdict->confidence < TG_LIKELY ||
        !tg_scontrol_name(node, sizeof node, "SLURMD_NODENAME"))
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
    if (answer.is_batch && answer.may_requeue && !run->allocation->interactive)
        tg_text_add(&step,
                    ", or for this job: scontrol requeuehold %s && scontrol update JobId=%s ExcNodeList=%s "
                    "&& scontrol release %s",
                    job, job, quoted, job);
    TG_FORMAT(verdict->urgent_step, "%s", step.data);
}

static void record_requeue(tg_run *run, tg_requeue_cause cause, bool ours) {
    tg_history *history = run->history;
    bool saved = run->newest.exists && run->newest.attempt > 0;
    tg_requeue requeue = {.time = tg_clock_wall(),
                          .attempt = history->attempt_count,
                          .cause = cause,
                          .ours = ours,
                          .saved_step = saved ? run->newest.step : TG_NO_STEP,
                          .saved_serial = saved ? run->newest.serial : 0};
    TG_FORMAT(requeue.job, "%s", history->slurm.job);
    tg_slurm_add_requeue(&history->slurm, &requeue);
    tg_run_record(run, TG_RECORD_REQUEUE);
}

/* Only the job's count of restarts shows what a request did: scontrol can succeed and do nothing, or be hit
 * by the SIGTERM that it has brought on. */
static bool requeue(tg_run *run, bool if_running, tg_error *error) {
    const tg_slurm *slurm = &run->history->slurm;
    tg_slurm_answer answer;
    tg_error failure;
    bool accepted = tg_scontrol_requeue(slurm->job, if_running, patience, error);
    if (!tg_scontrol_ask(slurm->job, patience, &answer, &failure))
        return accepted;
    if (answer.restarts > slurm->restarts)
        return true;
    return accepted && tg_fail(error, TG_ERROR_OTHER, "it has just been ended");
}

/* Stays meanwhile, since `srun --kill-on-bad-exit` would answer our exit by killing that node's task. */
static bool await_other_node(tg_run *run) {
    tg_signal stop;
    tg_slurm_answer answer;
    tg_error error;
    run->allocation->is_ending |= !tg_run_pause(run, 2 * patience, &stop);
    return tg_scontrol_ask(run->history->slurm.job, patience, &answer, &error) &&
           answer.restarts > run->history->slurm.restarts;
}

void tg_allocation_end(tg_run *run) {
    tg_allocation *self = in_batch(run);
    tg_history *history = run->history;
    const char *job = history->slurm.job;
    if (!self || history->state != TG_RUN_INTERRUPTED || run->mailbox.stop_requested)
        return;
    tg_journal_sync(&run->folder->journal);
    if (self->question.task.running)
        look_into_signals(run, true);
    tg_slurm_answer answer;
    tg_error error;
    bool answered = tg_scontrol_ask(job, patience, &answer, &error);
    tg_signals_settle(); /* Slurm signals one process after another, and ours may have come last */
    if (!self->warning.cause && run->mailbox.signals.count)
        self->warning = tg_requeue_read_signal(&answer, run->mailbox.signals.time);
    self->is_ending = answered && !answer.running;
    tg_requeue_cause cause = answer.preempted ? TG_REQUEUE_PREEMPTION : self->warning.cause;
    if (cause)
        TG_FORMAT(history->reason, "stopped by Slurm for %s", cause_words(cause));

    tg_requeue_decision decision;
    tg_requeue_decide(history, &run->newest, &self->warning, &answer, &decision);
    char claim[100];
    TG_FORMAT(claim, "requeue-%s-%d-%d", job, (int)history->slurm.restarts, history->attempt_count);
    if (decision.choice == TG_REQUEUE_ALREADY) {
        json_t *another_nodes = tg_claim_read(run->folder->path, claim, NULL);
        record_requeue(run, cause, another_nodes != NULL);
        json_decref(another_nodes);
    } else if (decision.choice == TG_REQUEUE_NO) {
        if (decision.reason[0])
            tg_run_notice(run, "job %s is not requeued: %s%s%s%s", job, decision.reason, answered ? "" : " (",
                          answered ? "" : error.text, answered ? "" : ")");
    } else if (tg_launcher_tasks() > 1 && tg_launcher_tasks() > run->folder->node_count) {
        tg_run_notice(run,
                      "job %s is not requeued: its other tasks are separate runs, which may still be saving. "
                      "If they are one job, add --nodes %d",
                      job, tg_launcher_tasks());
    } else if (!tg_run_folder_claim(run->folder, claim)) {
        if (await_other_node(run))
            record_requeue(run, cause, true);
    } else if (requeue(run, decision.choice == TG_REQUEUE_IF_RUNNING, &error)) {
        record_requeue(run, cause, true);
    } else {
        tg_run_notice(run, "job %s could not be requeued: %s", job, error.text);
    }
}

void tg_allocation_leave(tg_run *run) {
    tg_signal stop;
    if (run->allocation && run->history->slurm.queued && !run->allocation->is_ending)
        tg_run_pause(run, seconds_to_leave, &stop);
}
