#include "os/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

typedef struct {
    void (*work)(void *context);
    void *context;
} call;

int tg_parallel_cores(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

static void *run(void *context) {
    const call *self = context;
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
    call self = {work, context};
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
    call *self = malloc(sizeof *self);
    if (self)
        *self = (call){work, context};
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
