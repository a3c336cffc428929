/* The Slurm job that a run is part of, and the times that it went back into the queue. Plain data of a fixed
 * size. Text is clean (base/text.h). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum { TG_REQUEUE_UNKNOWN, TG_REQUEUE_TIME_LIMIT, TG_REQUEUE_PREEMPTION } tg_requeue_cause;

typedef struct {
    double time; /* by the wall clock */
    int32_t attempt;
    char job[48];
    tg_requeue_cause cause;
    bool ours;                        /* else Slurm, the job or a person asked for it */
    int64_t saved_step, saved_serial; /* the resume point that it left */
} tg_requeue;

enum { TG_SLURM_REQUEUES = 100 };

typedef struct {
    char job[48]; /* "4210", or "4210_3" in an array; empty outside Slurm */
    char cluster[64];
    int32_t restarts;                       /* Slurm's own count, when the supervisor started */
    tg_requeue requeues[TG_SLURM_REQUEUES]; /* the newest, oldest first */
    int requeue_count;
    bool queued; /* the newest requeue has not been followed by a start */
} tg_slurm;

void tg_slurm_add_requeue(tg_slurm *slurm, const tg_requeue *requeue);
/* As `status --json` spells it. NULL past the last. */
const char *tg_requeue_cause_name(int cause);
