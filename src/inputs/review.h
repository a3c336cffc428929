/* Before an attempt: which of a run's inputs have changed, and what follows from that. */
#pragma once

#include "inputs/table.h"
#include "model/plan.h"

/* Lists of files, as the user would name them (base/words.h). */
typedef struct {
    char **supplied;      /* the job will get what it read before */
    char **lost;          /* it cannot */
    char **doubtful;      /* it gets them as they are now, which may or may not change its training */
    bool supplies_script; /* the command's shell script is among the first */
} tg_inputs_review;

/* Reviews the inputs before a start that the user did not type, and prepares the table to supply what
 * it can. */
void tg_inputs_review_restart(tg_inputs_review *review, tg_inputs_table *table, char *const *command,
                              const tg_plan *plan);
void tg_inputs_review_free(tg_inputs_review *review);

/* At the user's own start, makes each file as it is now the run's. Adds the files that differ to `edited`. */
void tg_inputs_take_edits(char ***edited, tg_inputs_table *table);
