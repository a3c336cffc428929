#include "notify/notifier.h"

#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/text.h"
#include "os/clock.h"
#include "process/run.h"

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
    char said[300]; /* the first line of the running command's errors */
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

static void hear(void *context, const char *line) {
    tg_notifier *self = context;
    if (!self->said[0])
        TG_COPY_CLEAN(self->said, line);
}

static bool is_wanted(void *context, int64_t pid, double seconds) {
    (void)pid, (void)seconds;
    return !((tg_notifier *)context)->abandoned;
}

static void deliver(tg_notifier *self, const char *line) {
    /* Detached, so that the Ctrl-C that it is telling of does not end it. */
    tg_process_request request = {.arguments = self->order.command,
                                  .working_folder = self->order.working_folder,
                                  .detached = true,
                                  .input = line,
                                  .input_size = strlen(line),
                                  .hear = hear,
                                  .hears_errors_only = true,
                                  .seconds = self->order.seconds,
                                  .watch = is_wanted,
                                  .context = self};
    tg_process_result result;
    tg_error error;
    char why[600] = "";
    self->said[0] = '\0';
    if (!tg_process_run(&request, &result, &error))
        TG_FORMAT(why, "cannot be started: %s", error.text);
    else if (result.killed)
        TG_FORMAT(why, "took over %s (--event-timeout), and was ended",
                  tg_text_duration(request.seconds).text);
    else if (result.exit.code)
        TG_FORMAT(why, "exited with %lld%s%s", (long long)result.exit.code, self->said[0] ? ": " : "",
                  self->said);
    if (why[0] && !self->abandoned)
        complain(self, why);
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
