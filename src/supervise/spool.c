#include "supervise/spool.h"

#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/text.h"
#include "os/clock.h"

enum { ROOM = 1 << 20 };
/* A disk that is only slower than the job is waited for. */
static const double stalled_after = 2;

struct tg_spool {
    tg_log *log;
    atomic_bool *is_stalled;
    uv_thread_t thread;
    uv_mutex_t mutex;
    uv_cond_t changed;
    bool closing;
    double writing_since; /* 0 while it is not */
    int64_t dropped;      /* after what is held */
    size_t size;
    int filling;
    char halves[2][ROOM];
};

static void drain(void *context) {
    tg_spool *self = context;
    uv_mutex_lock(&self->mutex);
    while (self->size || !self->closing) {
        if (!self->size) {
            uv_cond_wait(&self->changed, &self->mutex);
            continue;
        }
        const char *bytes = self->halves[self->filling];
        size_t size = self->size;
        char mark[120] = "";
        if (self->dropped)
            TG_FORMAT(mark, "\n[trainguard left out %s bytes here, while the file system did not answer]\n",
                      tg_text_count(self->dropped).text);
        self->filling = !self->filling;
        self->size = 0;
        self->dropped = 0;
        self->writing_since = tg_clock_now();
        uv_cond_broadcast(&self->changed);
        uv_mutex_unlock(&self->mutex);
        tg_log_write(self->log, bytes, size);
        tg_log_write(self->log, mark, strlen(mark));
        uv_mutex_lock(&self->mutex);
        self->writing_since = 0;
        *self->is_stalled = false;
    }
    uv_mutex_unlock(&self->mutex);
}

static void release(tg_spool *self) {
    uv_mutex_destroy(&self->mutex);
    uv_cond_destroy(&self->changed);
    free(self);
}

tg_spool *tg_spool_open(tg_log *log, atomic_bool *is_stalled) {
    tg_spool *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->log = log;
    self->is_stalled = is_stalled;
    uv_mutex_init(&self->mutex);
    uv_cond_init(&self->changed);
    if (uv_thread_create(&self->thread, drain, self) == 0)
        return self;
    release(self);
    return NULL;
}

void tg_spool_write(tg_spool *self, const char *bytes, size_t size) {
    uv_mutex_lock(&self->mutex);
    while (self->size && size > ROOM - self->size &&
           (!self->writing_since || tg_clock_now() - self->writing_since < stalled_after))
        uv_cond_timedwait(&self->changed, &self->mutex, UINT64_C(100000000));
    *self->is_stalled = self->writing_since && tg_clock_now() - self->writing_since >= stalled_after;
    if (self->dropped || size > ROOM - self->size) {
        self->dropped += (int64_t)size;
    } else {
        memcpy(self->halves[self->filling] + self->size, bytes, size);
        self->size += size;
    }
    uv_cond_broadcast(&self->changed);
    uv_mutex_unlock(&self->mutex);
}

void tg_spool_close(tg_spool *self) {
    if (!self)
        return;
    uv_mutex_lock(&self->mutex);
    self->closing = true;
    uv_cond_broadcast(&self->changed);
    uv_mutex_unlock(&self->mutex);
    uv_thread_join(&self->thread);
    release(self);
}
