/* What kind of failure an attempt met, and whether two were alike. Pure. */
#pragma once

#include "model/history.h"

/* Returns the same for failures that are alike: of one kind, in one place. */
uint64_t tg_recover_fingerprint(const tg_outcome *outcome);
/* Whether two attempts failed alike, and at one step. */
bool tg_recover_same_step(const tg_attempt *one, const tg_attempt *other);
/* Whether the attempt's failure is an error that nothing suggests is transient. */
bool tg_recover_is_ordinary(const tg_attempt *attempt);
/* Whether the last failure has come at one step, from one state, too often to be chance. */
bool tg_recover_repeats_beyond_chance(const tg_history *history, int least_times);
