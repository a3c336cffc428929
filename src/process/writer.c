#include "process/writer.h"

#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "os/clock.h"

typedef struct entry {
    struct entry *next;
    tg_write *write;
    void *context;
    size_t size;
    max_align_t bytes[];
} entry;

struct tg_writer {
    size_t capacity;
    uv_thread_t thread;
    uv_mutex_t mutex; /* over the rest; never held during a write */
    uv_cond_t changed;
    entry *first, *last; /* the first stays in the queue while it is written */
    size_t used;
    double first_since;
    bool is_closing;
};

static void write_all(void *context) {
    tg_writer *self = context;
    uv_mutex_lock(&self->mutex);
    while (self->first || !self->is_closing) {
        entry *first = self->first;
        if (!first) {
            uv_cond_wait(&self->changed, &self->mutex);
            continue;
        }
        uv_mutex_unlock(&self->mutex);
        first->write(first->context, first->bytes, first->size);
        uv_mutex_lock(&self->mutex);
        self->first = first->next;
        self->first_since = tg_clock_now();
        self->used -= sizeof *first + first->size;
        free(first);
        if (!self->first)
            uv_cond_broadcast(&self->changed);
    }
    uv_mutex_unlock(&self->mutex);
}

static void release(tg_writer *self) {
    uv_mutex_destroy(&self->mutex);
    uv_cond_destroy(&self->changed);
    free(self);
}

tg_writer *tg_writer_open(size_t capacity) {
    tg_writer *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->capacity = capacity;
    uv_mutex_init(&self->mutex);
    uv_cond_init(&self->changed);
    if (uv_thread_create(&self->thread, write_all, self) == 0)
        return self;
    release(self);
    return NULL;
}

bool tg_writer_put(tg_writer *self, tg_write *write, void *context, const void *bytes, size_t size) {
    entry *added = malloc(sizeof *added + size);
    if (!added)
        return false;
    added->next = NULL;
    added->write = write;
    added->context = context;
    added->size = size;
    if (size)
        memcpy(added->bytes, bytes, size);

    uv_mutex_lock(&self->mutex);
    bool fits = !self->first || self->used + size <= self->capacity;
    if (fits) {
        if (self->first) {
            self->last->next = added;
        } else {
            self->first = added;
            self->first_since = tg_clock_now();
            uv_cond_broadcast(&self->changed);
        }
        self->last = added;
        self->used += sizeof *added + size;
    }
    uv_mutex_unlock(&self->mutex);
    if (!fits)
        free(added);
    return fits;
}

static bool is_stalled(const tg_writer *self, double patience) {
    return self->first && tg_clock_now() - self->first_since >= patience;
}

bool tg_writer_flush(tg_writer *self, double patience) {
    static const uint64_t look_nanoseconds = 50000000;
    uv_mutex_lock(&self->mutex);
    while (self->first && !is_stalled(self, patience))
        uv_cond_timedwait(&self->changed, &self->mutex, look_nanoseconds);
    bool is_empty = !self->first;
    uv_mutex_unlock(&self->mutex);
    return is_empty;
}

bool tg_writer_is_stalled(tg_writer *self, double patience) {
    uv_mutex_lock(&self->mutex);
    bool stalled = is_stalled(self, patience);
    uv_mutex_unlock(&self->mutex);
    return stalled;
}

void tg_writer_close(tg_writer *self) {
    uv_mutex_lock(&self->mutex);
    self->is_closing = true;
    uv_cond_broadcast(&self->changed);
    uv_mutex_unlock(&self->mutex);
    uv_thread_join(&self->thread);
    release(self);
}
