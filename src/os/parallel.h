/* Short work on several threads, for code that cannot use libuv. No thread outlives the call, so a process
 * that forks finds none of ours. */
#pragma once

enum { TG_PARALLEL_MAX = 8 };

/* How many logical processors this thread may run on. */
int tg_parallel_cores(void);
/* Calls `work` on this thread and on up to `threads - 1` others: as many as can be had, and TG_PARALLEL_MAX
 * in all at most. So each call must take work until none is left. */
void tg_parallel_run(int threads, void (*work)(void *context), void *context);
