/* How other threads reach the event loop: they post an input, or finish a task, and it wakes. */
#pragma once

#include <stdatomic.h>
#include <uv.h>

#include "supervise/machine.h"

enum { TG_MAILBOX_INPUTS = 32 };

typedef struct {
    uv_mutex_t mutex;
    uv_cond_t posted;
    tg_input inputs[TG_MAILBOX_INPUTS];
    int count;
    bool woken;
    atomic_int stops;           /* how many stop signals have ever been posted */
    atomic_bool stop_requested; /* by `trainguard stop`; set before its SIGTERM is posted */
    struct {
        atomic_int count, newest;
        _Atomic double time; /* by the wall clock */
    } signals;               /* that came from outside, but for a terminal's resizing */
} tg_mailbox;

/* Work that may block, on a thread of its own. Zero it to start. */
typedef struct {
    uv_thread_t thread;
    tg_mailbox *mailbox;
    void (*work)(void *context);
    void *context;
    bool running;
    atomic_bool done;
} tg_task;

/* It lives as long as the process: the thread that waits for signals never ends. */
void tg_mailbox_open(tg_mailbox *mailbox);
void tg_mailbox_post(tg_mailbox *mailbox, const tg_input *input);
/* From now on, each signal to this process is posted. */
bool tg_mailbox_watch_signals(tg_mailbox *mailbox, tg_error *error);
/* False when there is none. */
bool tg_mailbox_take(tg_mailbox *mailbox, tg_input *input);
void tg_mailbox_wait(tg_mailbox *mailbox, double seconds);

/* Only when it is not running. False when no thread could be had. */
bool tg_task_start(tg_task *task, tg_mailbox *mailbox, void (*work)(void *context), void *context);
/* True once for each start, when the work is done; its results may then be read. */
bool tg_task_collect(tg_task *task, bool wait);
