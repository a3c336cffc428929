/* Short work on several threads, for code that cannot use libuv. No thread outlives the call, unless
 * that has timed out, so a process that forks finds none of ours. */
#pragma once

#include <stdbool.h>

enum { TG_PARALLEL_MAX = 8 };

/* How many logical processors this thread may run on. */
int tg_parallel_cores(void);
/* Calls `work` on this thread and on up to `threads - 1` others: as many as can be had, and TG_PARALLEL_MAX
 * in all at most. So each call must take work until none is left. */
void tg_parallel_run(int threads, void (*work)(void *context), void *context);

/* Calls `work` on another thread, or on this one if no other can be had, and waits for it. Returns false if
 * it has not ended within `seconds`. It then goes on, so `context` must outlive this call. */
bool tg_parallel_within(int seconds, void (*work)(void *context), void *context);
