/* The variables that a run's inputs read, with the values that the supervisor passed on to the job. */
#pragma once

#include "base/text.h"
#include "inputs/table.h"

/* The lists are base/words.h. */
typedef struct {
    char **values;  /* "NAME=value" */
    char **secrets; /* only the names */
} tg_inputs_variables;

/* Whether the run stores and restores a variable anyway, read or not. */
typedef bool tg_inputs_is_kept(const char *name);

/* Adds those of this process's variables that `text` mentions, but for the variables of one launch. */
void tg_inputs_variables_note(tg_inputs_variables *variables, const char *text, tg_inputs_is_kept *is_kept);
void tg_inputs_variables_free(tg_inputs_variables *variables);

/* These add variables' names to a list. `now` is what the same inputs mention of this process's variables. */
void tg_inputs_variables_missing_secrets(char ***names, const tg_inputs_variables *before);
void tg_inputs_variables_changed(char ***names, const tg_inputs_variables *before,
                                 const tg_inputs_variables *now);
/* Gives this process the value that a variable had, or unsets it. */
void tg_inputs_variables_restore(const tg_inputs_variables *before, const char *name);
