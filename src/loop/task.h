/* Work that may block, on a thread of its own. The event loop wakes when it is done. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <uv.h>

/* Zero it to start. While `running`, the work has its own data to itself. */
typedef struct {
    uv_thread_t thread;
    void (*work)(void *context);
    void *context;
    bool running;
    atomic_bool done;
} tg_task;

/* The task must not be running. Returns false when no thread could be had. */
bool tg_task_start(tg_task *task, void (*work)(void *context), void *context);
/* Returns true once for each start, when the work is done; its results may then be read. */
bool tg_task_collect(tg_task *task, bool wait);
