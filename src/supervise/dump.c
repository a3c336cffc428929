/* Minidumps, on a system that has them: of an attempt's first fault, and of a hang just before the kill. */
#include "os/dump.h"
#include "base/text.h"
#include "supervise/attempt.h"

static const double deadline = 20; /* shorter than the faulting thread's wait, in channel.c */

static bool take(tg_live_attempt *attempt, tg_dump_order *order, const char *name) {
    bool written = false;
    if (!tg_run_folder_attempt_path(order->path, attempt->run->folder->own, attempt->record->number, name,
                                    NULL))
        return false;
    if (!tg_helper_call(&tg_dump_helper, order, &written, deadline, &attempt->run->mailbox.stops, NULL)) {
        tg_dump_release(order->pid);
        tg_file_remove(order->path, NULL);
    }
    return written;
}

static void take_crash(void *context) {
    tg_live_attempt *attempt = context;
    attempt->crash_dump.written = take(attempt, &attempt->crash_dump.order, TG_CRASH_DUMP);
}

bool tg_dump_start_crash(tg_live_attempt *attempt, const tg_event *event, int box) {
    const tg_fault *first = &attempt->record->outcome.fault;
    if (event->kind != TG_EVENT_FAULT || !event->fault.context || first->pid != event->fault.pid ||
        first->thread != event->fault.thread)
        return false;
    attempt->crash_dump.order = (tg_dump_order){.pid = event->pid, .fault = event->fault};
    attempt->crash_dump.box = box;
    return tg_task_start(&attempt->crash_dump.task, &attempt->run->mailbox, take_crash, attempt);
}

bool tg_dump_is_pending(tg_live_attempt *attempt) {
    if (tg_task_collect(&attempt->crash_dump.task, attempt->machine.state == TG_STATE_DONE)) {
        if (attempt->crash_dump.written)
            TG_FORMAT(attempt->record->outcome.dump, TG_CRASH_DUMP);
        tg_channel_acknowledge(&attempt->channel, attempt->crash_dump.box);
    }
    return attempt->crash_dump.task.running;
}

bool tg_dump_take_hang(tg_live_attempt *attempt, const int64_t *pids, int count) {
    if (!tg_dump_is_supported() || !count)
        return false;
    /* The first trainer. Failing that the youngest process, since its elders are usually launchers. */
    int at = 0;
    tg_progress progress;
    while (at < count - 1 && !(tg_channel_find_slot(&attempt->channel, pids[at], &progress) &&
                               tg_progress_is_trainer(&progress)))
        at++;
    return take(attempt, &(tg_dump_order){.pid = pids[at]}, TG_HANG_DUMP);
}
