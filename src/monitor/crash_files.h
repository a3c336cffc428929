/* The evidence of a failure in an attempt's folder: crash.txt, and minidumps on a system that has them. */
#pragma once

#include "loop/context.h"
#include "process/helper.h"

extern const tg_helper tg_dump_helper;

/* Adds a fault's stacks or an exception's traceback to crash.txt, without waiting for the disk. */
void tg_crash_text_add(const tg_attempt_context *attempt, const tg_event *event);

/* Zero it to start. */
typedef struct {
    tg_task task;
    const tg_attempt_context *attempt;
    tg_fault fault;
    bool is_written;
} tg_crash_dump;

/* The faulting process must be kept waiting until the task has been collected. */
void tg_crash_dump_start(tg_crash_dump *dump, const tg_attempt_context *attempt, const tg_fault *fault);
/* Dumps the trainer among `pids`. It blocks, so call it from a task. Returns whether there is a dump. */
bool tg_hang_dump_take(const tg_attempt_context *attempt, const int64_t *pids, int count);
