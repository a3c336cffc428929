/* What a hunt makes of the user's words: variants, and {run}. Lists of words are base/words.h. */
#pragma once

#include "hunt/hunt.h"

/* Adds a variant from words such as "OMP_NUM_THREADS=1 polling-wait". */
bool tg_hunt_add_variant(tg_hunt *hunt, const char *line, tg_error *error);
/* Adds `words` to a list, with each {run} replaced. False when memory has run out. */
bool tg_hunt_expand(char ***expanded, char *const *words, int number);
/* Adds the parts of `command` that may be paths: of "--out=runs/{run}", "--out" and "runs/{run}". */
bool tg_hunt_split_paths(char ***paths, char *const *command);
/* Whether `path` goes through a file or folder that {run} in one of `paths` names for this trial alone. */
bool tg_hunt_is_own_path(char *const *paths, int number, const char *path);
/* Whether something is at such a path already. */
bool tg_hunt_is_taken(char *const *paths, int number);
