/* Keeps the attempt's list of ranks up to date, and tells of a straggler and of ranks that we cannot see. */
#pragma once

#include "loop/context.h"
#include "watch/roster.h"
#include "watch/straggler.h"

/* Zero it to start. */
typedef struct {
    tg_straggling straggling;
    int told_of_straggler; /* 1 + its rank */
} tg_rank_watch;

/* Call it after each reading of the job's progress. `first_step_time` is by the wall clock, or 0. */
void tg_rank_watch_update(tg_rank_watch *watch, const tg_attempt_context *attempt, const tg_roster *roster,
                          double first_step_time);
