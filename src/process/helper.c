#include "process/helper.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/startup.h"
#include "os/stress.h"
#include "process/loop.h"

bool tg_helper_serve(const tg_helper *const *helpers, const char *name) {
    while (*helpers && strcmp(name, (*helpers)->name) != 0)
        helpers++;
    const tg_helper *helper = *helpers;
    if (!helper)
        return false;
    tg_startup_become_helper();
    size_t size = helper->request_size, held = 0, got = 1;
    char *request = malloc(size), *answer = calloc(1, helper->answer_size);
    while (request && answer && held < size && got &&
           tg_file_read(tg_file_standard(TG_STANDARD_INPUT), request + held, size - held, &got, NULL))
        held += got;
    bool ok = held == size;
    if (ok) {
        helper->work(request, answer);
        ok = tg_file_write(tg_file_standard(TG_STANDARD_OUTPUT), answer, helper->answer_size, NULL);
    }
    free(request);
    free(answer);
    return ok;
}

typedef struct {
    uv_process_t process;
    uv_pipe_t input, output;
    uv_timer_t timer;
    char *answer;
    size_t size, held;
    double deadline;
    const atomic_int *stops;
    int stops_to_abandon;
    bool exited, drained, abandoned;
    bool *stopped; /* by a signal that asks it to */
} call;

static void on_helper_exit(uv_process_t *process, int64_t code, int signal) {
    call *self = process->loop->data;
    self->exited = true;
    *self->stopped = signal && tg_stress_ending(code, signal).kind == TG_EXIT_STOPPED;
}

static void offer_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    (void)suggested;
    call *self = handle->loop->data;
    *buffer = uv_buf_init(self->answer + self->held, (unsigned)(self->size - self->held));
}

static void on_answer(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer) {
    (void)buffer;
    call *self = stream->loop->data;
    self->held += count > 0 ? (size_t)count : 0;
    if ((self->drained = count < 0 || self->held == self->size))
        uv_read_stop(stream);
}

/* One that is stuck in the kernel cannot be waited for, so it is killed and left. */
static void on_timer(uv_timer_t *timer) {
    call *self = timer->loop->data;
    if (tg_clock_now() < self->deadline && *self->stops < self->stops_to_abandon)
        return;
    uv_process_kill(&self->process, SIGKILL);
    self->abandoned = true;
}

static bool call_once(const tg_helper *helper, const void *request, void *answer, double seconds,
                      const atomic_int *stops, bool *stopped, tg_error *error) {
    call self = {.answer = memset(answer, 0, helper->answer_size),
                 .size = helper->answer_size,
                 .deadline = tg_clock_now() + seconds,
                 .stops = stops,
                 .stops_to_abandon = *stops + 2};
    self.stopped = stopped;
    uv_loop_t loop = {0};
    int failure = uv_loop_init(&loop);
    if (failure)
        return tg_fail(error, TG_ERROR_OTHER, "cannot start a helper: %s", uv_strerror(failure));
    loop.data = &self;
    uv_pipe_init(&loop, &self.input, 0);
    uv_pipe_init(&loop, &self.output, 0);
    uv_timer_init(&loop, &self.timer);
    char *arguments[] = {"tg-helper", TG_HELPER_COMMAND, (char *)helper->name, NULL};
    uv_stdio_container_t streams[] = {
        {.flags = UV_CREATE_PIPE | UV_READABLE_PIPE, .data.stream = (uv_stream_t *)&self.input},
        {.flags = UV_CREATE_PIPE | UV_WRITABLE_PIPE, .data.stream = (uv_stream_t *)&self.output},
        {.flags = UV_INHERIT_FD, .data.fd = TG_STANDARD_ERROR},
    };
    uv_process_options_t options = {.file = tg_startup_program(),
                                    .args = arguments,
                                    .exit_cb = on_helper_exit,
                                    .stdio = streams,
                                    .stdio_count = TG_COUNT(streams)};
    uv_write_t write;
    uv_buf_t bytes = uv_buf_init((char *)request, (unsigned)helper->request_size);
    if ((failure = uv_spawn(&loop, &self.process, &options)) == 0) {
        uv_write(&write, (uv_stream_t *)&self.input, &bytes, 1, NULL);
        uv_read_start((uv_stream_t *)&self.output, offer_buffer, on_answer);
        uv_timer_start(&self.timer, on_timer, 100, 100);
        while (!self.abandoned && !(self.exited && self.drained))
            uv_run(&loop, UV_RUN_ONCE);
    }
    tg_loop_close(&loop);
    if (self.held == self.size)
        return true;
    memset(answer, 0, self.size);
    return failure
               ? tg_fail(error, TG_ERROR_OTHER, "cannot start a helper: %s", uv_strerror(failure))
               : tg_fail(error, TG_ERROR_OTHER, "its helper %s", self.abandoned ? "took too long" : "died");
}

/* A scheduler's signal to the whole group kills a helper that has not yet blocked it, nor begun its work. */
bool tg_helper_call(const tg_helper *helper, const void *request, void *answer, double seconds,
                    const atomic_int *stops, tg_error *error) {
    bool stopped = false;
    return call_once(helper, request, answer, seconds, stops, &stopped, error) ||
           (stopped && call_once(helper, request, answer, seconds, stops, &stopped, error));
}
