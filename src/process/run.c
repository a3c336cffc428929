#include "process/run.h"

#include <math.h>
#include <signal.h>
#include <uv.h>

#include "os/clock.h"
#include "os/file.h"
#include "os/stress.h"

enum { TICK_MILLISECONDS = 50 };
/* Time is counted in pieces no longer than this, so that Ctrl-Z or a closed laptop cannot spend
 * a deadline. */
static const double longest_piece = 0.25;
/* A process that the program started can hold its output open. */
static const double seconds_to_drain = 0.5;

typedef struct {
    const tg_process_request *request;
    tg_process_result *result;
    uv_process_t process;
    uv_pipe_t input, output;
    uv_write_t write;
    uv_timer_t timer;
    char chunk[4096], line[1201];
    size_t length;
    double looked;
    double seconds_to_wait; /* once the program has been killed, or has exited */
    bool exited, drained;
} child;

static void on_end(uv_process_t *process, int64_t code, int signal) {
    child *self = process->loop->data;
    self->result->exit = tg_stress_ending(code, signal);
    self->exited = true;
    self->seconds_to_wait = seconds_to_drain;
}

static void close_handle(uv_handle_t *handle, void *unused) {
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

static void on_written(uv_write_t *write, int status) {
    (void)status; /* a program need not read its input */
    close_handle((uv_handle_t *)write->handle, NULL);
}

static void offer_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    (void)suggested;
    child *self = handle->loop->data;
    size_t answered = self->result->answered;
    *buffer = self->request->answer ? uv_buf_init((char *)self->request->answer + answered,
                                                  (unsigned)(self->request->answer_size - answered))
                                    : uv_buf_init(self->chunk, sizeof self->chunk);
}

static void end_line(child *self) {
    self->line[self->length] = '\0';
    if (self->length)
        self->request->hear(self->request->context, self->line);
    self->length = 0;
}

static void on_output(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer) {
    child *self = stream->loop->data;
    self->drained = count < 0;
    if (self->request->answer && count > 0) {
        self->result->answered += (size_t)count;
        self->drained = self->result->answered == self->request->answer_size;
    }
    for (ssize_t i = 0; !self->request->answer && i < count; i++)
        if (buffer->base[i] == '\n' || buffer->base[i] == '\r')
            end_line(self);
        else if (self->length < sizeof self->line - 1)
            self->line[self->length++] = buffer->base[i];
    if (self->drained)
        uv_read_stop(stream);
}

static void on_tick(uv_timer_t *timer) {
    child *self = timer->loop->data;
    const tg_process_request *request = self->request;
    double now = tg_clock_now(), piece = fmin(now - self->looked, longest_piece);
    self->looked = now;
    if (self->result->killed || self->exited) {
        if ((self->seconds_to_wait -= piece) <= 0) {
            self->exited = self->drained = true;
            uv_stop(timer->loop);
        }
        return;
    }
    self->result->seconds_left -= piece;
    if ((!request->watch || request->watch(request->context, self->process.pid, piece)) &&
        self->result->seconds_left > 0)
        return;
    if (!request->detached || uv_kill(-self->process.pid, SIGKILL) != 0)
        uv_process_kill(&self->process, SIGKILL);
    self->result->exit = tg_stress_ending(0, SIGKILL);
    self->result->killed = true;
    self->seconds_to_wait = request->seconds_to_die;
}

/* Makes a true pipe: libuv's own are sockets, which a script cannot open as /dev/stdin. */
static int open_pipe(uv_loop_t *loop, uv_pipe_t *ours, bool we_write, uv_stdio_container_t *theirs) {
    uv_file ends[2];
    int failure = uv_pipe(ends, we_write ? 0 : UV_NONBLOCK_PIPE, we_write ? UV_NONBLOCK_PIPE : 0);
    if (failure)
        return failure;
    *theirs = (uv_stdio_container_t){.flags = UV_INHERIT_FD, .data.fd = ends[!we_write]};
    uv_pipe_init(loop, ours, 0);
    return uv_pipe_open(ours, ends[we_write]);
}

static void close_their_end(const uv_stdio_container_t *theirs) {
    uv_fs_t closing;
    if (theirs->flags)
        uv_fs_close(NULL, &closing, theirs->data.fd, NULL);
}

static int start(uv_loop_t *loop, child *self) {
    const tg_process_request *request = self->request;
    uv_stdio_container_t input = {0}, output = {0}, nothing = {0};
    uv_stdio_container_t our_errors = {.flags = UV_INHERIT_FD, .data.fd = TG_STANDARD_ERROR};
    int failure = request->input ? open_pipe(loop, &self->input, true, &input) : 0;
    if (!failure && !self->drained)
        failure = open_pipe(loop, &self->output, false, &output);
    uv_stdio_container_t streams[] = {input, request->hears_errors_only ? nothing : output,
                                      request->answer ? our_errors : output};
    uv_process_options_t options = {.file = request->program ? request->program : request->arguments[0],
                                    .args = (char **)request->arguments,
                                    .cwd = request->working_folder,
                                    .exit_cb = on_end,
                                    .flags =
                                        request->detached ? UV_PROCESS_DETACHED | UV_PROCESS_WINDOWS_HIDE : 0,
                                    .stdio = streams,
                                    .stdio_count = TG_COUNT(streams)};
    failure = failure ? failure : uv_spawn(loop, &self->process, &options);
    close_their_end(&input);
    close_their_end(&output);
    if (failure)
        return failure;
    uv_buf_t bytes = uv_buf_init((char *)request->input, (unsigned)request->input_size);
    if (request->input)
        uv_write(&self->write, (uv_stream_t *)&self->input, &bytes, 1, on_written);
    if (!self->drained)
        uv_read_start((uv_stream_t *)&self->output, offer_buffer, on_output);
    uv_timer_init(loop, &self->timer);
    return uv_timer_start(&self->timer, on_tick, TICK_MILLISECONDS, TICK_MILLISECONDS);
}

bool tg_process_run(const tg_process_request *request, tg_process_result *result, tg_error *error) {
    *result = (tg_process_result){.seconds_left = request->seconds};
    child self = {.request = request,
                  .result = result,
                  .looked = tg_clock_now(),
                  .drained = !request->answer && !request->hear};
    uv_loop_t loop = {0};
    int failure = uv_loop_init(&loop);
    if (!failure) {
        loop.data = &self;
        failure = start(&loop, &self);
        while (!failure && !(self.exited && self.drained))
            uv_run(&loop, UV_RUN_ONCE);
        end_line(&self);
        uv_walk(&loop, close_handle, NULL);
        uv_run(&loop, UV_RUN_DEFAULT);
        uv_loop_close(&loop);
    }
    return !failure || tg_fail(error, failure == UV_ENOENT ? TG_ERROR_NOT_FOUND : TG_ERROR_OTHER, "%s",
                               uv_strerror(failure));
}
