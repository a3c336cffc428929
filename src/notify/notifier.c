#include "notify/notifier.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/text.h"
#include "os/clock.h"
#include "process/loop.h"

/* The last two, since a requeue is told beside the run's end. */
enum { QUEUE = 32, KEPT_AT_THE_END = 2 };

typedef struct {
    char name[96];
    char *line;
} event;

struct tg_notifier {
    tg_notifier_order order;
    uv_thread_t thread;
    uv_mutex_t mutex;
    uv_cond_t changed;
    event queue[QUEUE];
    int count;
    bool started, closing;
    atomic_bool abandoned, done, complained;
};

const char *tg_notifier_program(char *const *command) {
    return strstr(command[0], "://") || strpbrk(command[0], "= ") ? "the command" : command[0];
}

static void complain(tg_notifier *self, const char *why) {
    char text[1400];
    TG_FORMAT(text, "--on-event: %s %s. The job is not affected, and we will not say this again",
              tg_notifier_program(self->order.command), why);
    if (!atomic_exchange(&self->complained, true))
        self->order.complain(text);
}

typedef struct {
    tg_notifier *notifier;
    uv_process_t process;
    uv_pipe_t input, errors;
    uv_write_t write;
    uv_timer_t timer;
    char chunk[4096], said[300];
    tg_text saying;
    double deadline;
    int64_t code;
    bool exited, overdue;
} call;

static void on_command_exit(uv_process_t *process, int64_t code, int signal) {
    call *self = process->loop->data;
    self->code = signal ? 128 + signal : code;
    self->exited = true;
}

static void offer_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    (void)suggested;
    call *self = handle->loop->data;
    *buffer = uv_buf_init(self->chunk, sizeof self->chunk);
}

static void on_errors(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer) {
    call *self = stream->loop->data;
    if (count < 0)
        uv_read_stop(stream);
    else
        tg_text_add_clean(&self->saying, buffer->base, (size_t)count);
}

static void on_written(uv_write_t *write, int status) {
    (void)status; /* a command need not read it */
    if (!uv_is_closing((uv_handle_t *)write->handle))
        uv_close((uv_handle_t *)write->handle, NULL);
}

/* It leads a process group of its own, where the system has those. One that is stuck in the kernel is left.
 */
static void on_timer(uv_timer_t *timer) {
    call *self = timer->loop->data;
    if (self->exited || (tg_clock_now() < self->deadline && !self->notifier->abandoned))
        return;
    if (self->overdue)
        self->exited = true;
    else if (uv_kill(-self->process.pid, SIGKILL) != 0)
        uv_process_kill(&self->process, SIGKILL);
    self->overdue = true;
}

/* Its input is a true pipe: libuv's own are sockets, which a script cannot open as /dev/stdin. */
static int spawn(uv_loop_t *loop, call *self) {
    const tg_notifier_order *order = &self->notifier->order;
    uv_file ends[2];
    int failure = uv_pipe(ends, 0, UV_NONBLOCK_PIPE);
    if (failure)
        return failure;
    uv_pipe_init(loop, &self->input, 0);
    uv_pipe_init(loop, &self->errors, 0);
    uv_pipe_open(&self->input, ends[1]);
    uv_stdio_container_t streams[] = {
        {.flags = UV_INHERIT_FD, .data.fd = ends[0]},
        {.flags = UV_IGNORE},
        {.flags = UV_CREATE_PIPE | UV_WRITABLE_PIPE, .data.stream = (uv_stream_t *)&self->errors},
    };
    /* Detached, so that the Ctrl-C that it is telling of does not end it. */
    uv_process_options_t options = {.file = order->command[0],
                                    .args = (char **)order->command,
                                    .cwd = order->working_folder,
                                    .exit_cb = on_command_exit,
                                    .flags = UV_PROCESS_DETACHED | UV_PROCESS_WINDOWS_HIDE,
                                    .stdio = streams,
                                    .stdio_count = TG_COUNT(streams)};
    failure = uv_spawn(loop, &self->process, &options);
    uv_fs_t request;
    uv_fs_close(loop, &request, ends[0], NULL);
    uv_fs_req_cleanup(&request);
    return failure;
}

static void deliver(tg_notifier *notifier, char *line) {
    call self = {.notifier = notifier, .deadline = tg_clock_now() + notifier->order.seconds};
    self.saying = TG_TEXT(self.said);
    uv_loop_t loop = {0};
    int failure = uv_loop_init(&loop);
    if (!failure) {
        loop.data = &self;
        if (!(failure = spawn(&loop, &self))) {
            uv_buf_t bytes = uv_buf_init(line, (unsigned)strlen(line));
            uv_write(&self.write, (uv_stream_t *)&self.input, &bytes, 1, on_written);
            uv_read_start((uv_stream_t *)&self.errors, offer_buffer, on_errors);
            uv_timer_init(&loop, &self.timer);
            uv_timer_start(&self.timer, on_timer, 100, 100);
            while (!self.exited)
                uv_run(&loop, UV_RUN_ONCE);
            uv_run(&loop, UV_RUN_NOWAIT); /* for its last words */
        }
        tg_loop_close(&loop);
    }
    char why[600];
    int said = (int)strcspn(self.said, "\n");
    if (failure)
        TG_FORMAT(why, "cannot be started: %s", uv_strerror(failure));
    else if (self.overdue)
        TG_FORMAT(why, "took over %s (--event-timeout), and was ended",
                  tg_text_duration(notifier->order.seconds).text);
    else
        TG_FORMAT(why, "exited with %lld%s%.*s", (long long)self.code, said ? ": " : "", said, self.said);
    if ((failure || self.overdue || self.code) && !notifier->abandoned)
        complain(notifier, why);
}

/* With the mutex held. */
static event take_oldest(tg_notifier *self) {
    event oldest = self->queue[0];
    memmove(self->queue, self->queue + 1, (size_t)--self->count * sizeof oldest);
    return oldest;
}

static void serve(void *context) {
    tg_notifier *self = context;
    uv_mutex_lock(&self->mutex);
    while (self->count || !self->closing) {
        if (!self->count) {
            uv_cond_wait(&self->changed, &self->mutex);
            continue;
        }
        event next = take_oldest(self);
        uv_mutex_unlock(&self->mutex);
        if (!self->abandoned && tg_run_folder_claim(self->order.folder, next.name))
            deliver(self, next.line);
        free(next.line);
        uv_mutex_lock(&self->mutex);
    }
    uv_mutex_unlock(&self->mutex);
    self->done = true;
}

tg_notifier *tg_notifier_open(const tg_notifier_order *order) {
    tg_notifier *self = calloc(1, sizeof *self);
    if (self) {
        self->order = *order;
        uv_mutex_init(&self->mutex);
        uv_cond_init(&self->changed);
    }
    return self;
}

static void shorten_queue(tg_notifier *self, int most) {
    uv_mutex_lock(&self->mutex);
    bool drops = self->count > most;
    while (self->count > most)
        free(take_oldest(self).line); // NOLINT(clang-analyzer-unix.Malloc): each has a line of its own
    uv_mutex_unlock(&self->mutex);
    if (drops)
        complain(self, "is too slow for the events, so some are lost");
}

void tg_notifier_send(tg_notifier *self, const char *name, char *line) {
    shorten_queue(self, QUEUE - 1);
    uv_mutex_lock(&self->mutex);
    TG_FORMAT(self->queue[self->count].name, "%s", name);
    self->queue[self->count++].line = line;
    uv_cond_signal(&self->changed);
    uv_mutex_unlock(&self->mutex);
    if (!self->started && !(self->started = uv_thread_create(&self->thread, serve, self) == 0))
        complain(self, "cannot be started: there is no thread to be had");
}

void tg_notifier_close(tg_notifier *self, const atomic_int *stops) {
    static const double slack = 10;
    uv_mutex_lock(&self->mutex);
    self->closing = true;
    uv_cond_signal(&self->changed);
    uv_mutex_unlock(&self->mutex);
    double start = tg_clock_now(), each = self->order.seconds;
    double until = start + (2 + KEPT_AT_THE_END) * (each + slack);
    for (int stops_before = *stops; self->started && !self->done; tg_clock_sleep(0.005)) {
        double now = tg_clock_now();
        if (now > start + each)
            shorten_queue(self, KEPT_AT_THE_END);
        if (*stops != stops_before && !atomic_exchange(&self->abandoned, true))
            until = now + slack;
        if (now > until) /* the thread is stuck on the file system, and keeps what it uses */
            return;
    }
    if (self->started)
        uv_thread_join(&self->thread);
    shorten_queue(self, 0);
    uv_cond_destroy(&self->changed);
    uv_mutex_destroy(&self->mutex);
    free(self);
}
