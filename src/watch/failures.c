#include "watch/failures.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

/* A job that lives on for this long, at work, did not depend on the process that failed. */
static const double lifetime = 30;
/* A trainer may make this many steps on what a failed child had already put in a queue. */
enum { STEPS_ON_PREFETCHED_DATA = 16 };

static bool is_reported(const tg_failure *failure) {
    return failure->fault.pid || failure->exception[0];
}

/* Nothing above such a process could have handled its failure, and its training is lost with it. */
static bool is_of_own_trainer(const tg_failure *failure) {
    return failure->has_stepped && !failure->is_nested;
}

static tg_failure *find(tg_failures *self, int64_t pid) {
    for (tg_failure *failure = self->all; failure < self->all + self->count; failure++)
        if (failure->pid == pid)
            return failure;
    return NULL;
}

/* A process's event can reach us after its slot has shown its end, so `time` may move it up. */
static tg_failure *place(tg_failures *self, const tg_failure *added) {
    tg_failure *known = find(self, added->pid);
    if (!known && self->count == TG_FAILURES_MAX)
        return NULL;
    tg_failure failure = known ? *known : *added;
    tg_failure *at = known ? known : &self->all[self->count++];
    failure.time = fmin(failure.time, added->time);
    failure.last_seen = fmax(failure.last_seen, added->time);
    failure.is_before_steps |= !self->has_stepped;
    for (; at > self->all && at[-1].time > failure.time; at--)
        *at = at[-1];
    *at = failure;
    return at;
}

static void forget(tg_failures *self, tg_failure *failure) {
    size_t length = strlen(self->handled);
    if (failure->exception[0] && !strstr(self->handled, failure->exception))
        tg_text_format(self->handled + length, sizeof self->handled - length, "%s\n", failure->exception);
    memmove(failure, failure + 1, (size_t)(self->all + --self->count - failure) * sizeof *failure);
}

void tg_failures_add(tg_failures *self, const tg_event *event) {
    bool is_worker = event->role == TG_ROLE_LOADER_WORKER;
    tg_failure *failure = place(self, &(tg_failure){.pid = event->pid,
                                                    .rank = event->rank,
                                                    .is_worker = is_worker,
                                                    .is_nested = event->is_nested,
                                                    .time = event->time});
    if (!failure)
        return;
    /* A process that raises after its fault has survived the fault. */
    if (event->kind == TG_EVENT_EXCEPTION)
        failure->fault = (tg_fault){0};
    if (!is_reported(failure)) {
        failure->phase = is_worker ? TG_PHASE_DATA : (tg_phase)event->phase;
        failure->step = event->step;
        TG_FORMAT(failure->place, "%s", event->place);
    }
    if (event->kind == TG_EVENT_FAULT && !failure->fault.pid)
        failure->fault = event->fault;
    if (event->kind == TG_EVENT_EXCEPTION && !failure->exception[0])
        TG_FORMAT(failure->exception, "%s", event->title);
    failure->vanished = false;
}

static bool is_outlived(tg_failure *failure, const tg_progress *progress, const tg_process_change *change,
                        double now) {
    if (failure->pid == progress->process.pid)
        return change->has_moved && progress->phase != TG_PHASE_EXIT &&
               (progress->step > failure->step || now - failure->time > lifetime);
    if (!change->new_steps || failure->is_worker)
        return false;
    if (change->first_seen >= failure->time)
        return true;
    failure->steps_since += change->new_steps;
    return !is_of_own_trainer(failure) &&
           (failure->is_before_steps || failure->steps_since > STEPS_ON_PREFETCHED_DATA);
}

static void see_ending(tg_failures *self, const tg_progress *progress, const tg_process_change *change,
                       double now) {
    bool is_leaving = progress->phase == TG_PHASE_EXIT || progress->has_left;
    int32_t code = is_leaving ? tg_progress_exit_code(progress) : 0;
    bool vanished = change->is_gone && !is_leaving && tg_progress_is_trainer(progress);
    tg_failure *failure = find(self, progress->process.pid);
    if (!failure && progress->role == TG_ROLE_PROCESS && (code || vanished))
        failure = place(self, &(tg_failure){.pid = progress->process.pid,
                                            .rank = progress->rank,
                                            .is_nested = progress->is_nested,
                                            .time = vanished ? change->last_alive : now,
                                            .phase = (tg_phase)progress->phase,
                                            .step = progress->step,
                                            .vanished = vanished,
                                            .was_stopped = progress->was_stopped});
    self->has_trained_to_end |= is_leaving && !code && progress->steps;
    if (!failure)
        return;
    failure->has_stepped = progress->steps > 0;
    failure->code = code;
    if (is_leaving || vanished)
        failure->last_seen = now;
}

void tg_failures_see(tg_failures *self, const tg_progress *progress, const tg_process_change *change,
                     double now) {
    for (int at = self->count; at-- > 0;) {
        tg_failure *failure = &self->all[at];
        if (!is_outlived(failure, progress, change, now))
            continue;
        self->has_passed_over |= is_of_own_trainer(failure) && failure->pid != progress->process.pid;
        forget(self, failure);
    }
    self->has_stepped |= change->new_steps > 0;
    see_ending(self, progress, change, now);
}

void tg_failures_age(tg_failures *self, double now) {
    for (int at = self->count; at-- > 0;)
        if (!is_of_own_trainer(&self->all[at]) && now - self->all[at].last_seen > lifetime)
            forget(self, &self->all[at]);
}

bool tg_failures_has_report(const tg_failures *self) {
    for (int at = 0; at < self->count; at++)
        if (is_reported(&self->all[at]))
            return true;
    return false;
}

const tg_fault *tg_failures_first_fault(const tg_failures *self) {
    for (int at = 0; at < self->count; at++)
        if (self->all[at].fault.pid)
            return &self->all[at].fault;
    return NULL;
}
