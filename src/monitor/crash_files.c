#include "monitor/crash_files.h"

#include "os/dump.h"

static const double dump_deadline = 20; /* shorter than the faulting thread's wait, in channel.c */
enum { LARGEST_CRASH_FILE = 1 << 20 };

typedef struct {
    int attempt;
    char text[sizeof((tg_event *)0)->text + 512];
} crash_text;

static void append_text(void *folder, const void *bytes, size_t size) {
    const crash_text *added = bytes;
    char path[TG_PATH_MAX];
    tg_file file;
    tg_file_info info;
    if (!tg_run_folder_attempt_path(path, folder, added->attempt, "crash.txt", NULL) ||
        (tg_file_describe(path, &info, NULL) && info.size > LARGEST_CRASH_FILE) ||
        !tg_file_open(&file, path, TG_OPEN_APPEND, NULL))
        return;
    tg_file_write(file, added->text, size - offsetof(crash_text, text), NULL);
    tg_file_close(&file);
}

void tg_crash_text_add(const tg_attempt_context *attempt, const tg_event *event) {
    crash_text added = {.attempt = attempt->record->number};
    tg_text text = TG_TEXT(added.text);
    if (event->rank >= 0)
        tg_text_add(&text, "rank %d, ", (int)event->rank);
    tg_text_add(&text,
                "%s %lld, at step %lld: ", event->role == TG_ROLE_LOADER_WORKER ? "loader worker" : "process",
                (long long)event->pid, (long long)event->step);
    if (event->kind == TG_EVENT_FAULT)
        tg_text_add(&text, "native fault in %s+0x%llx, address 0x%llx, thread %lld, core %d\n",
                    event->fault.module[0] ? event->fault.module : "?",
                    (unsigned long long)event->fault.offset, (unsigned long long)event->fault.address,
                    (long long)event->fault.thread, event->fault.core);
    else
        tg_text_add(&text, "uncaught exception\n");
    tg_text_add(&text, "%s\n", event->text);
    tg_record_aside(append_text, (void *)attempt->run->folder->own, &added,
                    offsetof(crash_text, text) + text.length);
}

typedef struct {
    int64_t pid;
    tg_fault fault; /* zeros for a hang */
    char path[TG_PATH_MAX];
} dump_order;

static void write_dump(void *request, void *is_written) {
    const dump_order *order = request;
    *(bool *)is_written =
        tg_dump_write(order->pid, order->fault.pid ? &order->fault : NULL, order->path, NULL);
}

const tg_helper tg_dump_helper = {"dump", sizeof(dump_order), sizeof(bool), write_dump};

static bool take_dump(const tg_attempt_context *attempt, dump_order *order, const char *name) {
    bool is_written = false;
    if (!tg_path_join(order->path, attempt->folder, name, NULL))
        return false;
    if (!tg_helper_call(&tg_dump_helper, order, &is_written, dump_deadline, tg_queue_stops(), NULL)) {
        tg_dump_release(order->pid);
        tg_file_remove(order->path, NULL);
    }
    return is_written;
}

static void dump_crash(void *context) {
    tg_crash_dump *self = context;
    self->is_written =
        take_dump(self->attempt, &(dump_order){.pid = self->fault.pid, .fault = self->fault}, TG_CRASH_DUMP);
}

void tg_crash_dump_start(tg_crash_dump *self, const tg_attempt_context *attempt, const tg_fault *fault) {
    self->attempt = attempt;
    self->fault = *fault;
    tg_task_start(&self->task, dump_crash, self);
}

bool tg_hang_dump_take(const tg_attempt_context *attempt, const int64_t *pids, int count) {
    if (!tg_dump_is_supported() || !count)
        return false;
    /* The first trainer. Failing that the youngest process, since its elders are usually launchers. */
    int at = 0;
    tg_progress progress;
    while (at < count - 1 && !(tg_channel_find_slot(attempt->channel, pids[at], &progress) &&
                               tg_progress_is_trainer(&progress)))
        at++;
    return take_dump(attempt, &(dump_order){.pid = pids[at]}, TG_HANG_DUMP);
}
