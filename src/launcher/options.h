/* Is this command one node of a run on several machines, and which? It reads the launcher's options,
 * and the variables that the caller looks up. */
#pragma once

#include "base/error.h"
#include "model/node.h"

/* NULL for a variable that is not set. */
typedef const char *tg_variable_lookup(const char *name);
/* The lookup in our own environment, and by that how many tasks srun has started, or 1. */
const char *tg_launcher_variable(const char *name);
int tg_launcher_tasks(void);

/* `launcher` comes with what the user's options say: a count of 0 and TG_ANY_NODE where they say nothing. It
 * leaves with a count of 0 for a run on one machine. `command` may be NULL, for the scheduler's
 * word alone. */
bool tg_launcher_find(tg_launcher *launcher, char *const *command, tg_variable_lookup *lookup,
                      tg_error *error);
/* Whether two commands differ only in the launcher's options that place a node and find the others. */
bool tg_launcher_same_command(char *const *one, char *const *other);
/* Returns a hash that is equal for commands which tg_launcher_same_command calls the same. */
uint64_t tg_launcher_hash(char *const *command);
/* Returns a hash that is equal on nodes that belong together. It passes over digits, since a script may take
 * the node's number in any way. */
uint64_t tg_launcher_digest(char *const *command);
