/* Runs the script that the job wrote for its failed operation, in a fresh process. */
#pragma once

#include "remedy/fence.h"

typedef struct tg_reproducer tg_reproducer;

/* There is one for the whole run. It borrows both. Returns NULL when memory has run out. */
tg_reproducer *tg_reproducer_open(const tg_context *run, tg_fence_keeper *fence);
/* Takes a TG_EVENT_OPERATION. */
void tg_reproducer_take_operation(tg_reproducer *reproducer, const tg_event *event);
/* Amends the verdict of the last attempt, which has failed. If it `may_run` the script, it blocks until that
 * has ended, its time is up, or the user asks us to stop; that request stays in the queue. */
void tg_reproducer_conclude(tg_reproducer *reproducer, bool may_run);
