/* What follows an attempt: stop, or go on, and from where. Pure: history in, plan out. */
#pragma once

#include "model/history.h"

/* The same for failures that are alike: of one kind, in one place. */
uint64_t tg_recover_fingerprint(const tg_outcome *outcome);
/* After the last attempt has failed, and the remedies' trials have been judged. `newest` is the newest whole
 * generation, which may not exist. */
void tg_recover_plan(const tg_history *history, const tg_resume_point *newest, tg_plan *plan);
/* When the user starts or resumes the run. That needs no budget, but may not overwrite a checkpoint either.
 */
void tg_recover_plan_start(const tg_history *history, const tg_resume_point *newest, tg_plan *plan);
/* Whether a kill now would lead to a restart that is known to go on from a checkpoint. */
bool tg_recover_can_resume(const tg_history *history, const tg_resume_point *newest);
int tg_recover_restarts_left(const tg_history *history);
/* Whether two attempts failed alike, and at one step. */
bool tg_recover_same_step(const tg_attempt *one, const tg_attempt *other);
/* Whether its failure is an error that nothing suggests is transient. */
bool tg_recover_is_ordinary(const tg_attempt *attempt);
