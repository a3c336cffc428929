/* Gives an attempt its verdict, from its outcome and the files that it left in the run's folder. */
#pragma once

#include "base/history.h"

/* For an attempt that has just failed. Fills in its verdict and its fingerprint, and adds a crash to the
 * machine's history. */
void tg_diagnosis_conclude(const char *folder, tg_attempt *attempt);
/* For one that has no verdict on record, because it did not fail or has not ended. Writes nothing. */
void tg_diagnosis_review(const char *folder, const tg_attempt *attempt, tg_verdict *verdict);
