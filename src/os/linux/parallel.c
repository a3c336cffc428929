#include "os/parallel.h"

#include <pthread.h>
#include <sched.h>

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
