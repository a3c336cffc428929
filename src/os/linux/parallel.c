#include "os/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

int tg_parallel_cores(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

static void *run(void *context) {
    const tg_thread *self = context;
    self->work(self->context);
    return NULL;
}

/* A new thread may be queued behind its maker, and the work is over before the scheduler would move it. */
static void keep_off_this_core(pthread_attr_t *attributes) {
    cpu_set_t cores;
    int here = sched_getcpu();
    if (here < 0 || sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) < 2)
        return;
    CPU_CLR(here, &cores);
    pthread_attr_setaffinity_np(attributes, sizeof cores, &cores);
}

void tg_parallel_run(int threads, void (*work)(void *context), void *context) {
    pthread_t others[TG_PARALLEL_MAX - 1];
    pthread_attr_t attributes;
    tg_thread self = {work, context, 0};
    int started = 0;
    if (threads > 1 && pthread_attr_init(&attributes) == 0) {
        pthread_attr_setstacksize(&attributes, 1 << 20);
        keep_off_this_core(&attributes);
        while (started < threads - 1 && started < TG_PARALLEL_MAX - 1 &&
               pthread_create(&others[started], &attributes, run, &self) == 0)
            started++;
        pthread_attr_destroy(&attributes);
    }
    work(context);
    while (started)
        pthread_join(others[--started], NULL);
}

static void *run_and_free(void *context) {
    run(context);
    free(context);
    return NULL;
}

bool tg_parallel_within(int seconds, void (*work)(void *context), void *context) {
    pthread_t other;
    struct timespec deadline;
    tg_thread *self = malloc(sizeof *self);
    if (self)
        *self = (tg_thread){work, context, 0};
    if (!self || pthread_create(&other, NULL, run_and_free, self) != 0) {
        free(self);
        work(context);
        return true;
    }
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += seconds;
    bool has_ended = pthread_timedjoin_np(other, NULL, &deadline) == 0;
    if (!has_ended)
        pthread_detach(other);
    return has_ended;
}

void tg_thread_start(tg_thread *thread, void (*work)(void *context), void *context) {
    pthread_t other;
    pthread_attr_t attributes;
    sigset_t all, before;
    *thread = (tg_thread){work, context, 0};
    if (pthread_attr_init(&attributes) == 0) {
        pthread_attr_setstacksize(&attributes, 1 << 20);
        keep_off_this_core(&attributes);
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, &before);
        if (pthread_create(&other, &attributes, run, thread) == 0)
            thread->handle = (uintptr_t)other;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        pthread_attr_destroy(&attributes);
    }
    if (!thread->handle)
        work(context);
}

void tg_thread_join(tg_thread *thread) {
    if (thread->handle)
        pthread_join((pthread_t)thread->handle, NULL);
    thread->handle = 0;
}
