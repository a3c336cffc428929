/* Which of a machine's earlier failures bear on this one. Pure. A failure that comes back at one place is a
 * bug, however often it does; only those that never came back can add up to a fault in the machine. */
#pragma once

#include "model/outcome.h"
#include "model/past.h"

enum { TG_RECALL_MOST = 8 };

/* The time, site, place and fault of a failure with this outcome and fingerprint. Its core is taken to be its
 * CPU, and its chance to be 1, until the caller knows better. */
tg_past_failure tg_recall_describe(const tg_outcome *outcome, uint64_t fingerprint, double now);
/* How many of `past` were at the very same site. */
int tg_recall_repeats(const tg_past_failure *failure, const tg_past_failure *past, int count);
/* Fills `earlier` for tg_diagnose_with_history, and returns how many. */
int tg_recall_choose(const tg_past_failure *failure, const tg_past_failure *past, int count,
                     tg_verdict earlier[TG_RECALL_MOST]);
/* Takes the verdict into `failure`. False when it is of no use to remember. */
bool tg_recall_complete(tg_past_failure *failure, const tg_outcome *outcome, const tg_verdict *verdict);
