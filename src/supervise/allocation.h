/* A run inside a Slurm job (docs/schedulers.md): tells Slurm's warning from other signals, sees that the job
 * stops in time, and requeues it. Outside Slurm `run->allocation` is NULL, and all of these do nothing. */
#pragma once

#include "supervise/attempt.h"

/* Before the run's first record. It lasts as long as the process. */
void tg_allocation_open(tg_run *run);
/* Call before passing a signal on. True for one that would only kill the job: it waits for Slurm's answer. */
bool tg_allocation_withholds(tg_live_attempt *attempt, const tg_input *input);
void tg_allocation_turn(tg_live_attempt *attempt);
/* Whether a signal has come that may turn out to be the warning, so that the job may be saving. */
bool tg_allocation_is_asking(const tg_run *run);
/* Once the attempt's processes are gone, and before its end is read from its machine. It can block. */
void tg_allocation_settle(tg_live_attempt *attempt);
/* Before a failed attempt's outcome is recorded. Names this node for exclusion if its verdict suspects it. */
void tg_allocation_advise(tg_run *run);
/* Once all is saved, and the history has the run's state and reason. Requeues it, or says why not. */
void tg_allocation_end(tg_run *run);
/* After the last record. Waits for Slurm to end a requeued job, so that its script goes no further. */
void tg_allocation_leave(tg_run *run);
