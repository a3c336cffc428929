/* Whether a run that Slurm has stopped goes back into its queue (docs/reference/resuming.md). Pure. */
#pragma once

#include "model/history.h"

/* What Slurm says of the job. */
typedef struct {
    bool answered; /* if not, the rest is zero */
    bool running;  /* a job that is cancelled, or already requeued, is not */
    bool timed_out, preempted;
    bool is_batch, may_requeue;
    int32_t restarts;
    double start, end;  /* by the wall clock; `end` is 0 with no time limit */
    char excluded[200]; /* nodes */
} tg_slurm_answer;

/* A signal that Slurm's answer showed to be its warning. */
typedef struct {
    tg_requeue_cause cause; /* unknown while there has been none */
    double time, end;       /* of the signal and of the allocation, by the wall clock */
} tg_warning;

typedef enum {
    TG_REQUEUE_NO,
    TG_REQUEUE_ALREADY, /* another party has seen to it */
    TG_REQUEUE_IF_RUNNING,
    TG_REQUEUE_TIMED_OUT, /* saving took us past the limit */
} tg_requeue_choice;

typedef struct {
    tg_requeue_choice choice;
    char reason[700]; /* why not; empty where that needs no saying */
} tg_requeue_decision;

typedef enum { TG_URGE_NONE, TG_URGE_TERMINATE, TG_URGE_KILL } tg_urge;

/* What a signal that came at `time` was, by Slurm's answer just after it. */
tg_warning tg_requeue_read_signal(const tg_slurm_answer *answer, double time);
/* What to do to a job that was warned and is still at `step`. */
tg_urge tg_requeue_urge(const tg_warning *warning, const tg_resume_point *newest, int64_t step, double now);
/* Decides whether to requeue a run that was interrupted, and not by `trainguard stop`. `answer` is fresh. */
void tg_requeue_decide(const tg_history *history, const tg_resume_point *newest, const tg_warning *warning,
                       const tg_slurm_answer *answer, tg_requeue_decision *decision);
