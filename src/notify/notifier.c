#include "notify/notifier.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "os/clock.h"
#include "process/run.h"
#include "process/writer.h"

/* The last two, since a requeue is told beside the run's end. */
enum { KEPT_AT_THE_END = 2 };
/* An event that is to be dropped stays in the queue until its turn, so the queue holds far more than are
 * kept. */
enum { KEPT = 32, QUEUE_BYTES = 64 << 20 };

typedef struct {
    int number; /* from 1 */
    char name[96];
    char line[];
} event;

struct tg_notifier {
    tg_notifier_order order;
    tg_writer *writer;     /* NULL before the first event */
    atomic_int sent, kept; /* only the newest `kept` events are still delivered */
    char said[300];        /* the first line of the running command's errors */
    atomic_bool abandoned, complained;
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

static void take_event(void *context, const void *bytes, size_t size) {
    (void)size;
    tg_notifier *self = context;
    const event *next = bytes;
    if (self->sent - next->number >= self->kept)
        complain(self, "is too slow for the events, so some are lost");
    else if (!self->abandoned && tg_run_folder_claim(self->order.folder, next->name))
        deliver(self, next->line);
}

tg_notifier *tg_notifier_open(const tg_notifier_order *order) {
    tg_notifier *self = calloc(1, sizeof *self);
    if (self) {
        self->order = *order;
        self->kept = KEPT;
    }
    return self;
}

void tg_notifier_send(tg_notifier *self, const char *name, const char *line) {
    size_t size = sizeof(event) + strlen(line) + 1;
    event *added = calloc(1, size);
    self->writer = self->writer ? self->writer : tg_writer_open(QUEUE_BYTES);
    if (added) {
        added->number = ++self->sent;
        TG_FORMAT(added->name, "%s", name);
        memcpy(added->line, line, strlen(line) + 1);
    }
    if (!added || !self->writer || !tg_writer_put(self->writer, take_event, self, added, size))
        complain(self, "cannot be started: there is no thread or memory to be had");
    free(added);
}

void tg_notifier_close(tg_notifier *self, const atomic_int *stops) {
    static const double slack = 10;
    double start = tg_clock_now(), each = self->order.seconds;
    double until = start + (2 + KEPT_AT_THE_END) * (each + slack);
    for (int stops_before = *stops; self->writer && !tg_writer_flush(self->writer, 0);
         tg_clock_sleep(0.005)) {
        double now = tg_clock_now();
        if (now > start + each)
            self->kept = KEPT_AT_THE_END;
        if (*stops != stops_before && !atomic_exchange(&self->abandoned, true))
            until = now + slack;
        if (now > until) /* the thread is stuck on the file system, and keeps what it uses */
            return;
    }
    if (self->writer)
        tg_writer_close(self->writer);
    free(self);
}
