#include "slurm/scontrol.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/text.h"
#include "os/clock.h"
#include "process/run.h"

enum { TRIES = 3, NOT_FOUND = 127 };

typedef struct {
    double patience;
    char fields[4096]; /* the indented lines, which leaves out the job's name: that may hold anything */
    tg_text text;
    char complaint[300];
} reply;

bool tg_scontrol_name(char *out, size_t size, const char *variable) {
    if (uv_os_getenv(variable, out, &size) != 0)
        out[0] = '\0';
    for (char *at = out; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("-_.", *at))
            *at = '_';
    return out[0];
}

static bool read_number(char (*out)[16], const char *variable) {
    return tg_scontrol_name(*out, sizeof *out, variable) && !(*out)[strspn(*out, "0123456789")];
}

bool tg_scontrol_identify(tg_slurm *slurm) {
    char job[16], array[16], task[16], restarts[16];
    slurm->job[0] = slurm->cluster[0] = '\0';
    slurm->restarts = 0;
    if (!read_number(&job, "SLURM_JOB_ID"))
        return false;
    /* One task of an array has the array's own number, which to scontrol means all of them. */
    if (read_number(&array, "SLURM_ARRAY_JOB_ID") && read_number(&task, "SLURM_ARRAY_TASK_ID"))
        TG_FORMAT(slurm->job, "%s_%s", array, task);
    else
        TG_FORMAT(slurm->job, "%s", job);
    tg_scontrol_name(slurm->cluster, sizeof slurm->cluster, "SLURM_CLUSTER_NAME");
    if (read_number(&restarts, "SLURM_RESTART_COUNT"))
        slurm->restarts = (int32_t)strtol(restarts, NULL, 10);
    return true;
}

static void hear(void *context, const char *line) {
    reply *self = context;
    tg_text complaint = TG_TEXT(self->complaint);
    tg_text_add_clean(line[0] == ' ' ? &self->text : &complaint, line, strlen(line));
}

/* `last` may be NULL. On failure `self->patience` is what is left of `seconds`. */
static bool call(reply *self, const char *verb, const char *word, const char *last, double seconds,
                 tg_error *error) {
    *self = (reply){.patience = seconds};
    self->text = TG_TEXT(self->fields);
    char *arguments[] = {"env",        "SLURM_TIME_FORMAT=%s", "scontrol", (char *)verb,
                         (char *)word, (char *)last,           NULL};
    tg_process_request request = {.arguments = arguments, .hear = hear, .seconds = seconds, .context = self};
    tg_process_result result;
    if (!tg_process_run(&request, &result, error))
        return false;
    self->patience = result.seconds_left;
    if (result.killed)
        return tg_fail(error, TG_ERROR_BUSY, "scontrol did not answer in time");
    if (result.exit.code == NOT_FOUND)
        return tg_fail(error, TG_ERROR_NOT_FOUND, "scontrol is not on the PATH");
    return result.exit.code == 0 || tg_fail(error, TG_ERROR_OTHER, "scontrol: %s",
                                            self->complaint[0] ? self->complaint : result.exit.words);
}

/* The first, since comments and paths come after all that we read. */
static const char *find_field(const reply *self, const char *key) {
    const char *at = strstr(self->fields, key);
    return at ? at + strlen(key) : "";
}

static double find_number(const reply *self, const char *key) {
    return (double)strtoll(find_field(self, key), NULL, 10);
}

static bool read_answer(const reply *self, tg_slurm_answer *answer, tg_error *error) {
    const char *state = find_field(self, " JobState="), *excluded = find_field(self, " ExcNodeList=");
    if (!state[0])
        return tg_fail(error, TG_ERROR_OTHER, "scontrol did not show the job's state");
    *answer = (tg_slurm_answer){
        .answered = true,
        /* The warning comes with a SIGCONT, and the job is SIGNALING until that has arrived. */
        .running = tg_text_starts_with(state, "RUNNING") || tg_text_starts_with(state, "SIGNALING"),
        .preempted = find_number(self, " PreemptTime=") > 0,
        .is_batch = find_number(self, " BatchFlag=") > 0,
        .may_requeue = find_number(self, " Requeue=") > 0,
        .restarts = (int32_t)find_number(self, " Restarts="),
        .start = find_number(self, " StartTime="),
        .end = find_number(self, " EndTime="),
    };
    /* COMPLETING hides how the job ended. */
    answer->timed_out = !answer->running && tg_text_starts_with(find_field(self, " Reason="), "TimeLimit");
    if (!tg_text_starts_with(excluded, "(null)") &&
        !TG_FORMAT(answer->excluded, "%.*s", (int)strcspn(excluded, " "), excluded))
        answer->excluded[0] = '\0';
    return true;
}

bool tg_scontrol_ask(const char *job, double seconds, tg_slurm_answer *answer, tg_error *error) {
    *answer = (tg_slurm_answer){0};
    reply self = {.patience = seconds};
    /* Slurm's SIGTERM to all of a job's processes can hit scontrol too. */
    for (int try = 1;; try++) {
        if (call(&self, "show", "job", job, self.patience, error) && read_answer(&self, answer, error))
            return true;
        if (try == TRIES || error->kind != TG_ERROR_OTHER)
            return false;
        tg_clock_sleep(0.25 * try);
    }
}

bool tg_scontrol_requeue(const char *job, bool if_running, double seconds, tg_error *error) {
    reply self;
    return call(&self, "requeue", if_running ? "Incomplete" : job, if_running ? job : NULL, seconds, error);
}
