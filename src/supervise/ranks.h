/* The ranks of an attempt: follows them while it runs, and makes its outcome that of the one to blame. Only
 * the event loop's thread calls this. */
#pragma once

#include "supervise/attempt.h"

/* After each reading of the pulse. */
void tg_ranks_turn(tg_live_attempt *attempt);
/* Sees each event from the job. Returns true when its sender must wait until the stacks have been taken. */
bool tg_ranks_event(tg_live_attempt *attempt, const tg_event *event);
/* Fills in whom to look at, and returns how many: none for a job of one process. */
int tg_ranks_to_look_at(const tg_live_attempt *attempt, tg_rank_sight sights[TG_RANKS_MAX]);
/* What a survey, or the look that comes with the stacks, has found. */
void tg_ranks_take_sights(tg_live_attempt *attempt, const tg_rank_sight *sights, int count);
/* Tells the user what the comparison of silent ranks shows. */
void tg_ranks_tell(tg_live_attempt *attempt);
/* Once the outcome's ending and exit are known, and before its readings are taken. */
void tg_ranks_finish(tg_live_attempt *attempt);
