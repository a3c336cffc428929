/* A job whose weights have become NaN. Other work may follow, so it is ended only if the user has asked for
 * that. One that has ended on a NaN is replayed once from the last healthy checkpoint. */
#pragma once

#include "supervise/attempt.h"

/* Sees each event from the job, before that is acknowledged. It may end the attempt, as `diverged`. */
void tg_nans_event(tg_live_attempt *attempt, const tg_event *event);
/* Notes when the job has gone on to other work. Call at each turn, and once it has ended. */
void tg_nans_follow(tg_live_attempt *attempt);
/* For an attempt that we ended so, in place of a diagnosis. */
void tg_nans_conclude(tg_attempt *attempt);
/* Offers a replay when the last attempt has failed by itself on a NaN. */
void tg_nans_offer(tg_history *history);
