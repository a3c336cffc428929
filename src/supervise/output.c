#include "supervise/output.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <uv.h>

#include "base/secret_values.h"
#include "os/clock.h"
#include "os/stream.h"
#include "supervise/spool.h"

static const double blocked_after = 0.2, leak_after = 2;

typedef struct {
    tg_output *output;
    tg_file ours, theirs, destination;
    uv_thread_t thread;
    bool started;
    double last_read, flooded;
    tg_secret_filter filter; /* on the way to the log */
    atomic_bool done, mid_line;
    _Atomic double writing_since; /* 0 while it is not */
} stream;

struct tg_output {
    stream streams[2]; /* errors first; one serves for both when they go to one place, and so keeps order */
    int count;
    uv_mutex_t mutex; /* over the log and each `ours` */
    tg_log log;
    tg_spool *spool; /* writes that, unless NULL */
    _Atomic uint64_t bytes;
};

/* Waking for each line of a job that prints a hundred a second would be most of our cost, so a trickle is
 * left to gather for a moment. A flood is not, since the job would wait on a full pipe. */
static void let_trickle_gather(stream *self, size_t got) {
    enum { TRICKLE_BYTES = 2048 };
    static const double nap = 0.03, flood_memory = 1;
    double now = tg_clock_now();
    if (got >= TRICKLE_BYTES)
        self->flooded = now;
    if (now - self->last_read < 2 * nap && now - self->flooded > flood_memory)
        tg_clock_sleep(nap);
    self->last_read = now;
}

static void keep(void *context, const char *bytes, size_t size) {
    tg_output *output = context;
    if (output->spool)
        tg_spool_write(output->spool, bytes, size);
    else
        tg_log_write(&output->log, bytes, size);
}

static void pump(void *context) {
    stream *self = context;
    tg_output *output = self->output;
    char buffer[65536];
    tg_error error = {0};
    /* When our reader has gone (`| head`), closing lets the job find that out as it would without us. */
    for (size_t got; error.kind != TG_ERROR_CLOSED &&
                     tg_file_read(self->ours, buffer, sizeof buffer, &got, NULL) && got;) {
        self->writing_since = tg_clock_now();
        tg_file_write(self->destination, buffer, got, &error);
        self->mid_line = buffer[got - 1] != '\n';
        uv_mutex_lock(&output->mutex);
        tg_secret_filter_pass(&self->filter, buffer, got, keep, output);
        uv_mutex_unlock(&output->mutex);
        output->bytes += got;
        self->writing_since = 0;
        let_trickle_gather(self, got);
    }
    uv_mutex_lock(&output->mutex);
    tg_secret_filter_pass(&self->filter, NULL, 0, keep, output);
    tg_file_close(&self->ours);
    uv_mutex_unlock(&output->mutex);
    self->done = true;
}

tg_output *tg_output_open(tg_file *for_output, tg_file *for_errors, tg_error *error) {
    tg_output *output = calloc(1, sizeof *output);
    if (!output) {
        tg_fail(error, TG_ERROR_NO_MEMORY, "out of memory");
        return NULL;
    }
    uv_mutex_init(&output->mutex);
    output->log.file = TG_NO_FILE;
    tg_file destinations[] = {tg_file_standard(TG_STANDARD_ERROR), tg_file_standard(TG_STANDARD_OUTPUT)};
    int wanted = tg_stream_is_same(destinations[0], destinations[1]) ? 1 : 2;
    while (output->count < wanted) {
        stream *self = &output->streams[output->count];
        self->output = output;
        self->ours = self->theirs = TG_NO_FILE;
        self->destination = destinations[output->count++];
        if (!tg_stream_open(self->destination, &self->ours, &self->theirs, error)) {
            tg_output_finish(output, false);
            return NULL;
        }
    }
    *for_errors = output->streams[0].theirs;
    *for_output = output->streams[wanted - 1].theirs;
    return output;
}

bool tg_output_start(tg_output *output, const char *log_path, uint64_t log_cap, atomic_bool *is_stalled,
                     tg_error *error) {
    tg_log_open(&output->log, log_path, log_cap, NULL);
    output->spool = is_stalled ? tg_spool_open(&output->log, is_stalled) : NULL;
    for (stream *self = output->streams; self < output->streams + output->count; self++)
        if (!(self->started = uv_thread_create(&self->thread, pump, self) == 0))
            return tg_fail(error, TG_ERROR_NO_MEMORY, "cannot start a thread");
    return true;
}

void tg_output_handed_over(tg_output *output) {
    for (int i = 0; i < output->count; i++)
        tg_file_close(&output->streams[i].theirs);
}

uint64_t tg_output_bytes(const tg_output *output) {
    return output->bytes;
}

bool tg_output_is_blocked(const tg_output *output) {
    for (int i = 0; i < output->count; i++) {
        double since = output->streams[i].writing_since;
        if (since > 0 && tg_clock_now() - since > blocked_after)
            return true;
    }
    return false;
}

void tg_output_resize(tg_output *output) {
    uv_mutex_lock(&output->mutex);
    for (int i = 0; i < output->count; i++)
        tg_stream_resize(output->streams[i].ours, output->streams[i].destination);
    uv_mutex_unlock(&output->mutex);
}

void tg_output_end_line(tg_output *output) {
    /* An unbuffered print comes in pieces, and should not be cut in two. */
    for (int waits = 0; waits < 20 && output->streams[0].mid_line && !output->streams[0].done; waits++)
        tg_clock_sleep(0.005);
    if (atomic_exchange(&output->streams[0].mid_line, false))
        tg_file_write(output->streams[0].destination, "\n", 1, NULL);
}

/* False when a process outside the tree still has the stream open, as an ssh control master can. */
static bool await_end(stream *self) {
    for (double idle = 0; !self->done; tg_clock_sleep(0.001))
        if (self->writing_since == 0 && (idle += 0.001) > leak_after)
            return false;
    uv_thread_join(&self->thread);
    return true;
}

void tg_output_finish(tg_output *output, bool end_line) {
    tg_output_handed_over(output);
    bool all_ended = true;
    for (int i = 0; i < output->count; i++) {
        if (output->streams[i].started)
            all_ended &= await_end(&output->streams[i]);
        else
            tg_file_close(&output->streams[i].ours);
    }
    if (end_line)
        tg_output_end_line(output);
    uv_mutex_lock(&output->mutex);
    tg_spool_close(output->spool);
    output->spool = NULL;
    tg_log_close(&output->log);
    uv_mutex_unlock(&output->mutex);
    if (all_ended) { /* otherwise its thread is still reading, and keeps it */
        uv_mutex_destroy(&output->mutex);
        free(output);
    }
}
