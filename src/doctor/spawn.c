#include "doctor/spawn.h"

#include <math.h>
#include <signal.h>
#include <uv.h>

#include "os/clock.h"
#include "os/stress.h"
#include "process/loop.h"

enum { TICK_MILLISECONDS = 50 };
/* Time is counted in pieces no longer than this, so that Ctrl-Z or a sleeping laptop cannot spend a deadline.
 */
static const double longest_piece = 0.25;
/* A process that is stuck in a driver does not die, and one that it started can hold its output open. */
static const double seconds_to_die = 5, seconds_to_drain = 0.5;

typedef struct {
    const tg_spawn *spawn;
    tg_exit *exit;
    uv_process_t process;
    uv_pipe_t pipe;
    uv_timer_t timer;
    char chunk[4096], line[1201];
    size_t length;
    double looked, patience;
    bool killed, exited, drained;
} running;

static void on_end(uv_process_t *process, int64_t code, int signal) {
    running *self = process->loop->data;
    *self->exit = tg_stress_ending(code, signal);
    self->exited = true;
    self->patience = seconds_to_drain;
}

static void offer_chunk(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    (void)suggested;
    running *self = handle->loop->data;
    *buffer = uv_buf_init(self->chunk, sizeof self->chunk);
}

static void end_line(running *self) {
    self->line[self->length] = '\0';
    if (self->length)
        self->spawn->hear(self->spawn->context, self->line);
    self->length = 0;
}

static void on_output(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer) {
    running *self = stream->loop->data;
    for (ssize_t i = 0; i < count; i++)
        if (buffer->base[i] == '\n' || buffer->base[i] == '\r')
            end_line(self);
        else if (self->length < sizeof self->line - 1)
            self->line[self->length++] = buffer->base[i];
    if ((self->drained = count < 0)) {
        end_line(self);
        uv_read_stop(stream);
    }
}

static void on_tick(uv_timer_t *timer) {
    running *self = timer->loop->data;
    double now = tg_clock_now(), piece = fmin(now - self->looked, longest_piece);
    self->looked = now;
    if (self->killed || self->exited) {
        if ((self->patience -= piece) <= 0) {
            self->exited = self->drained = true;
            uv_stop(timer->loop);
        }
    } else if (!self->spawn->watch(self->spawn->context, self->process.pid, piece)) {
        uv_process_kill(&self->process, SIGKILL);
        *self->exit = tg_stress_ending(0, SIGKILL);
        self->killed = true;
        self->patience = seconds_to_die;
    }
}

bool tg_spawn_run(const tg_spawn *spawn, tg_exit *exit, tg_error *error) {
    running self = {.spawn = spawn, .exit = exit, .looked = tg_clock_now(), .drained = !spawn->hear};
    uv_loop_t loop = {0};
    int failure = uv_loop_init(&loop);
    if (failure)
        return tg_fail(error, TG_ERROR_OTHER, "%s", uv_strerror(failure));
    loop.data = &self;
    uv_pipe_init(&loop, &self.pipe, 0);
    uv_timer_init(&loop, &self.timer);
    uv_stdio_container_t streams[3] = {0};
    uv_file ends[2];
    bool piped = spawn->hear && (failure = uv_pipe(ends, UV_NONBLOCK_PIPE, 0)) == 0;
    if (piped) {
        streams[1] = streams[2] = (uv_stdio_container_t){.flags = UV_INHERIT_FD, .data.fd = ends[1]};
        failure = uv_pipe_open(&self.pipe, ends[0]);
    }
    uv_process_options_t options = {.file = spawn->program,
                                    .args = spawn->arguments,
                                    .exit_cb = on_end,
                                    .stdio = streams,
                                    .stdio_count = TG_COUNT(streams)};
    failure = failure ? failure : uv_spawn(&loop, &self.process, &options);
    if (piped) {
        uv_fs_t closing;
        uv_fs_close(NULL, &closing, ends[1], NULL);
        uv_read_start((uv_stream_t *)&self.pipe, offer_chunk, on_output);
    }
    uv_timer_start(&self.timer, on_tick, TICK_MILLISECONDS, TICK_MILLISECONDS);
    while (!failure && !(self.exited && self.drained))
        uv_run(&loop, UV_RUN_ONCE);
    tg_loop_close(&loop);
    return !failure || tg_fail(error, failure == UV_ENOENT ? TG_ERROR_NOT_FOUND : TG_ERROR_OTHER, "%s",
                               uv_strerror(failure));
}
