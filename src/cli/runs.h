/* Finding runs and reading them as they stand now, for the commands that follow them. */
#pragma once

#include "model/history.h"

/* The folders in `parent`, or with NULL under .trainguard/ and its stand-ins, that have a journal: a list of
 * base/words.h, sorted by name. */
bool tg_runs_find(char ***paths, const char *parent, tg_error *error);
/* As tg_run_folder_read, but the history need not be zeroed, and a running job's step is that of this
 * instant. */
bool tg_runs_read(const char *path, tg_history *history, tg_error *error);
/* The newest that any attempt made, or TG_NO_STEP. */
int64_t tg_runs_step(const tg_history *history);
/* For a folder that we have chosen: says where it is, unless that is under .trainguard/ here. */
void tg_runs_mention_if_elsewhere(const char *path);
