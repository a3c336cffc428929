#include "loop/task.h"

#include <assert.h>

#include "loop/queue.h"

static void run(void *context) {
    tg_task *task = context;
    task->work(task->context);
    task->done = true;
    tg_queue_wake();
}

bool tg_task_start(tg_task *task, void (*work)(void *context), void *context) {
    assert(!task->running);
    task->work = work;
    task->context = context;
    task->done = false;
    task->running = uv_thread_create(&task->thread, run, task) == 0;
    return task->running;
}

bool tg_task_collect(tg_task *task, bool wait) {
    if (!task->running || (!task->done && !wait))
        return false;
    uv_thread_join(&task->thread);
    task->running = false;
    return true;
}
