/* A run inside a Slurm job: tells Slurm's warning from other signals, sees that the job stops in time, and
 * requeues it. Outside Slurm there is no tg_slurm_job, so all of these accept NULL. */
#pragma once

#include "loop/context.h"

typedef struct tg_slurm_job tg_slurm_job;

/* Call it before the run's first record. It lasts as long as the process. */
tg_slurm_job *tg_slurm_job_open(const tg_context *run);
/* Whether nobody is at the terminal, so that signals come from Slurm. */
bool tg_slurm_job_is_batch(const tg_slurm_job *job);
/* Whether the signal would only kill the job, and so is to be held until Slurm has said what it means. */
bool tg_slurm_job_holds(const tg_slurm_job *job, const tg_tree *tree, tg_signal signal);
/* Call it on every tick, until it returns no input. With `wait`, it blocks until Slurm has answered. */
tg_input tg_slurm_job_tick(tg_slurm_job *job, const tg_attempt_context *attempt, bool wait);
/* Whether a signal has come that may turn out to be the warning, so that the job may be saving. */
bool tg_slurm_job_is_asking(const tg_slurm_job *job);

/* Names this node for exclusion if the failed attempt's verdict suspects it. */
void tg_slurm_job_advise(const tg_slurm_job *job);
/* Once all is saved, and the history has the run's state and reason: requeues the job, or says why not. */
void tg_slurm_job_end(tg_slurm_job *job);
/* After the last record: waits for Slurm to end a requeued job, so that its script goes no further. */
void tg_slurm_job_leave(const tg_slurm_job *job);
