/* The steps of tg_outcome_decide, for this folder alone. */
#pragma once

#include "outcome/decide.h"

/* The failures of processes that bear on the ending. Each may be NULL. */
typedef struct {
    const tg_failure *first, *fault, *exception;
    const tg_failure *relay; /* a launcher's exception that only passes on the death in `first` */
} tg_causes;

/* Leaves out the failures that a parent process handled, and adds their exceptions to `handled`. */
tg_causes tg_outcome_find_causes(const tg_attempt_facts *facts, tg_text *handled);
/* Whether a command that exited with 0 hides a failure of its training, as `| tee` does. */
bool tg_outcome_hides_failure(const tg_attempt_facts *facts);
/* Lists the ranks. If one is to blame, makes the outcome that rank's. */
void tg_outcome_blame_rank(const tg_attempt_facts *facts, tg_outcome *outcome, tg_ranks *ranks);
