/* What running the failed operation alone says about the cause. Pure. */
#pragma once

#include "model/history.h"

/* What a trial measured (python/trainguard/_reproducer/trial.py), and how its process ended. */
typedef struct {
    enum { TG_STAGE_STARTING, TG_STAGE_CONTROL, TG_STAGE_OPERATION, TG_STAGE_DONE } stage;
    int passes, failures, differences;
    const char *error;   /* the first, or NULL */
    const char *stopped; /* why we ended it, or NULL */
    tg_exit exit;
} tg_rerun_findings;

/* Whether an attempt that has its verdict left a script whose run could change that. */
bool tg_reproduction_is_worth_running(const tg_attempt *attempt);
/* Fills in the result, the runs and the detail. `error` is what the operation raised in the job. */
void tg_reproduction_classify(const tg_rerun_findings *findings, const char *error, tg_rerun *alone);
/* Whether to try another card too. */
bool tg_reproduction_wants_twin(const tg_rerun *alone);
/* Amends the attempt's verdict. `script` is the reproducer's path. */
void tg_reproduction_judge(tg_attempt *attempt, const char *script);
/* Whether a check inside a kernel failed, so that the traceback may name a later line than the true one. */
bool tg_reproduction_wants_replay(const tg_attempt *attempt);
/* Names the failing line of an attempt that had blocking launches, after `before` had failed without them. */
void tg_reproduction_name_line(tg_attempt *attempt, const tg_attempt *before);
