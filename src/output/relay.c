#include "output/relay.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/secret_values.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/stream.h"
#include "output/log.h"
#include "process/writer.h"

static const double blocked_after = 0.2, leak_after = 2;
/* A disk or a reader that is only slower than the job is waited for. */
static const double stalled_after = 2;
enum { LOG_QUEUE_BYTES = 2 << 20 };

/* The process has one standard error, whichever attempt writes to it. */
static atomic_bool is_mid_line, is_relaying;

typedef struct {
    tg_output *output;
    tg_file ours, theirs, destination;
    uv_thread_t thread;
    bool started;
    double last_read, flooded;
    tg_secret_filter filter; /* on the way to the log */
    atomic_bool done;
    _Atomic double writing_since; /* 0 while it is not */
} stream;

struct tg_output {
    stream streams[2]; /* errors first; one serves for both when they go to one place, and so keeps order */
    int count;
    bool is_left_open;
    uv_mutex_t ends_mutex; /* over each `ours` */
    uv_mutex_t log_mutex;  /* over the next two */
    tg_writer *writer;     /* has the log to itself; NULL before the start and after the end */
    int64_t dropped;       /* bytes that the log has yet to be told it lacks */
    tg_log log;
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

static void write_log(void *log, const void *bytes, size_t size) {
    tg_log_write(log, bytes, size);
}

static bool put(tg_output *output, const char *bytes, size_t size) {
    while (!tg_writer_put(output->writer, write_log, &output->log, bytes, size))
        if (!tg_writer_flush(output->writer, stalled_after))
            return false;
    return true;
}

static void keep(void *context, const char *bytes, size_t size) {
    tg_output *output = context;
    char mark[120];
    if (!output->writer)
        return;
    if (output->dropped && !tg_writer_is_stalled(output->writer, stalled_after)) {
        TG_FORMAT(mark, "\n[trainguard left out %s bytes here, while the file system did not answer]\n",
                  tg_text_count(output->dropped).text);
        output->dropped = put(output, mark, strlen(mark)) ? 0 : output->dropped;
    }
    if (output->dropped || !put(output, bytes, size))
        output->dropped += (int64_t)size;
}

static void pass_to_log(stream *self, const char *bytes, size_t size) {
    uv_mutex_lock(&self->output->log_mutex);
    tg_secret_filter_pass(&self->filter, bytes, size, keep, self->output);
    uv_mutex_unlock(&self->output->log_mutex);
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
        if (self == output->streams)
            is_mid_line = buffer[got - 1] != '\n';
        pass_to_log(self, buffer, got);
        output->bytes += got;
        self->writing_since = 0;
        let_trickle_gather(self, got);
    }
    pass_to_log(self, NULL, 0);
    uv_mutex_lock(&output->ends_mutex);
    tg_file_close(&self->ours);
    uv_mutex_unlock(&output->ends_mutex);
    self->done = true;
}

tg_output *tg_output_open(tg_file *for_output, tg_file *for_errors, tg_error *error) {
    tg_output *output = calloc(1, sizeof *output);
    if (!output) {
        tg_fail_no_memory(error);
        return NULL;
    }
    uv_mutex_init(&output->ends_mutex);
    uv_mutex_init(&output->log_mutex);
    output->log.file = TG_NO_FILE;
    tg_file destinations[] = {tg_file_standard(TG_STANDARD_ERROR), tg_file_standard(TG_STANDARD_OUTPUT)};
    int wanted = tg_stream_is_same(destinations[0], destinations[1]) ? 1 : 2;
    while (output->count < wanted) {
        stream *self = &output->streams[output->count];
        self->output = output;
        self->ours = self->theirs = TG_NO_FILE;
        self->destination = destinations[output->count++];
        if (!tg_stream_open(self->destination, &self->ours, &self->theirs, error)) {
            tg_output_finish(output, NULL);
            return NULL;
        }
    }
    *for_errors = output->streams[0].theirs;
    *for_output = output->streams[wanted - 1].theirs;
    return output;
}

bool tg_output_start(tg_output *output, const char *log_path, uint64_t log_cap, tg_error *error) {
    tg_log_open(&output->log, log_path, log_cap, NULL);
    is_relaying = true;
    output->writer = tg_writer_open(LOG_QUEUE_BYTES);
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
    uv_mutex_lock(&output->ends_mutex);
    for (int i = 0; i < output->count; i++)
        tg_stream_resize(output->streams[i].ours, output->streams[i].destination);
    uv_mutex_unlock(&output->ends_mutex);
}

void tg_output_end_line(void) {
    /* An unbuffered print comes in pieces, and should not be cut in two. */
    for (int waits = 0; waits < 20 && is_mid_line && is_relaying; waits++)
        tg_clock_sleep(0.005);
    if (atomic_exchange(&is_mid_line, false))
        tg_file_write(tg_file_standard(TG_STANDARD_ERROR), "\n", 1, NULL);
}

void tg_output_leave_open(tg_output *output) {
    output->is_left_open = true;
}

/* Returns false when a process outside the tree still has the stream open, as an ssh control master can. */
static bool await_end(stream *self, const atomic_int *gives_up) {
    double longest_idle = self->output->is_left_open ? blocked_after : leak_after;
    for (double idle = 0; !self->done; tg_clock_sleep(0.001)) {
        double since = self->writing_since;
        idle += since == 0 ? 0.001 : 0;
        if (idle > longest_idle ||
            (since > 0 && gives_up && *gives_up && tg_clock_now() - since > stalled_after))
            return false;
    }
    uv_thread_join(&self->thread);
    return true;
}

static void close_log(tg_output *output) {
    if (output->writer)
        tg_writer_flush(output->writer, HUGE_VAL);
    uv_mutex_lock(&output->log_mutex);
    keep(output, "", 0); /* which tells of what was dropped last */
    if (output->writer)
        tg_writer_close(output->writer);
    output->writer = NULL;
    tg_log_close(&output->log);
    uv_mutex_unlock(&output->log_mutex);
}

void tg_output_finish(tg_output *output, const atomic_int *gives_up) {
    tg_output_handed_over(output);
    bool all_ended = true;
    for (stream *self = output->streams; self < output->streams + output->count; self++) {
        if (!self->started) {
            tg_file_close(&self->ours);
        } else if (!await_end(self, gives_up)) {
            all_ended = false;
            uv_mutex_lock(&output->ends_mutex);
            if (output->is_left_open)
                tg_stream_relay_for_ever(self->ours, self->destination);
            uv_mutex_unlock(&output->ends_mutex);
        }
    }
    if (output->streams[0].started)
        is_relaying = false;
    close_log(output);
    if (all_ended) { /* otherwise its thread is still reading, and keeps it */
        uv_mutex_destroy(&output->ends_mutex);
        uv_mutex_destroy(&output->log_mutex);
        free(output);
    }
}
