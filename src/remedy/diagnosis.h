/* Gives an attempt its verdict, from its outcome and the files that it left in the run's folder. */
#pragma once

#include "remedy/fence.h"

/* For the newest attempt, which has just failed. Fills in its verdict and its fingerprint, adds a crash to
 * the machine's history, and offers to fence a core that the crashes point to. */
void tg_diagnosis_conclude(const tg_context *run, tg_fence_keeper *fence);
/* For one that has no verdict on record, because it did not fail or has not ended. Writes nothing. */
void tg_diagnosis_review(const char *folder, const tg_attempt *attempt, tg_verdict *verdict);
/* What the log says of the first C++ exception that nothing caught: a timeout, a lost peer, or neither. */
tg_rank_state tg_diagnosis_read_abort(const char *folder, int attempt);
