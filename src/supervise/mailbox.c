#include "supervise/mailbox.h"

#include "os/clock.h"

#include <string.h>

enum { ROOM_FOR_THE_TREE = 2 };

void tg_mailbox_open(tg_mailbox *mailbox) {
    uv_mutex_init(&mailbox->mutex);
    uv_cond_init(&mailbox->posted);
}

/* With NULL it only wakes the loop. */
void tg_mailbox_post(tg_mailbox *mailbox, const tg_input *input) {
    uv_mutex_lock(&mailbox->mutex);
    bool is_signal = input && input->kind == TG_INPUT_SIGNAL;
    if (input && mailbox->count < TG_MAILBOX_INPUTS - (is_signal ? ROOM_FOR_THE_TREE : 0))
        mailbox->inputs[mailbox->count++] = *input;
    mailbox->stops += is_signal && tg_machine_is_stop(input->signal);
    mailbox->woken = true;
    uv_cond_signal(&mailbox->posted);
    uv_mutex_unlock(&mailbox->mutex);
}

static void on_signal(void *context, tg_signal signal, bool shared) {
    tg_mailbox *mailbox = context;
    if (signal != TG_SIGNAL_RESIZE) {
        mailbox->signals.newest = (int)signal;
        mailbox->signals.time = tg_clock_wall();
        mailbox->signals.count++;
    }
    tg_mailbox_post(mailbox, &(tg_input){.kind = TG_INPUT_SIGNAL, .signal = signal, .shared = shared});
}

bool tg_mailbox_watch_signals(tg_mailbox *mailbox, tg_error *error) {
    return tg_signals_watch(on_signal, mailbox, error);
}

bool tg_mailbox_take(tg_mailbox *mailbox, tg_input *input) {
    uv_mutex_lock(&mailbox->mutex);
    bool found = mailbox->count > 0;
    if (found) {
        *input = mailbox->inputs[0];
        memmove(mailbox->inputs, mailbox->inputs + 1, (size_t)--mailbox->count * sizeof *input);
    }
    uv_mutex_unlock(&mailbox->mutex);
    return found;
}

void tg_mailbox_wait(tg_mailbox *mailbox, double seconds) {
    uv_mutex_lock(&mailbox->mutex);
    if (!mailbox->woken && !mailbox->count)
        uv_cond_timedwait(&mailbox->posted, &mailbox->mutex, (uint64_t)(seconds * 1e9));
    mailbox->woken = false;
    uv_mutex_unlock(&mailbox->mutex);
}

static void run_task(void *context) {
    tg_task *task = context;
    task->work(task->context);
    task->done = true;
    tg_mailbox_post(task->mailbox, NULL);
}

bool tg_task_start(tg_task *task, tg_mailbox *mailbox, void (*work)(void *context), void *context) {
    task->mailbox = mailbox;
    task->work = work;
    task->context = context;
    task->done = false;
    return task->running = uv_thread_create(&task->thread, run_task, task) == 0;
}

bool tg_task_collect(tg_task *task, bool wait) {
    if (!task->running || (!task->done && !wait))
        return false;
    uv_thread_join(&task->thread);
    task->running = false;
    return true;
}
