/* Short work on several threads, for code that cannot use libuv. No thread outlives its work, so a process
 * that forks seldom finds one of ours. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { TG_PARALLEL_MAX = 8 };

/* How many logical processors this thread may run on. */
int tg_parallel_cores(void);
/* Calls `work` on this thread and on up to `threads - 1` others: as many as can be had, and TG_PARALLEL_MAX
 * in all at most. So each call must take work until none is left. */
void tg_parallel_run(int threads, void (*work)(void *context), void *context);

/* Calls `work` on another thread, or on this one if no other can be had, and waits for it. Returns false if
 * it has not ended within `seconds`. It then goes on, so `context` must outlive this call. */
bool tg_parallel_within(int seconds, void (*work)(void *context), void *context);

typedef struct {
    void (*work)(void *context);
    void *context;
    uintptr_t handle; /* 0 when there is no thread to join */
} tg_thread;

/* Calls `work` on another thread, which takes no signals, or on this one if no other can be had. `thread`
 * must stay where it is until it has been joined. */
void tg_thread_start(tg_thread *thread, void (*work)(void *context), void *context);
/* Accepts a zeroed or joined one. */
void tg_thread_join(tg_thread *thread);
