/* The inputs that a command names, of which we see no read: its program, its scripts and their settings. */
#pragma once

#include "inputs/table.h"

/* Adds those that the table lacks, and those that its shell scripts name in turn. */
void tg_inputs_add_named(tg_inputs_table *table, char *const *command);

/* The entry of the shell script that the command runs, if a shell can run its kept text instead;
 * else NULL. */
const tg_inputs_file *tg_inputs_shell_script(tg_inputs_table *table, char *const *command);
/* Replaces `*arguments`, a command with such a script, by one that runs the kept text, and adds the variable
 * that carries the text. Both are base/words.h. False when memory has run out. */
bool tg_inputs_run_kept_script(tg_inputs_table *table, char ***arguments, char ***variables);
