/* Finding runs and reading them as they stand now, for the commands that follow them. */
#pragma once

#include "model/history.h"

/* The folders in `parent`, or with NULL under .trainguard/ and its stand-ins, that have a journal: a list of
 * base/words.h, sorted by name. */
bool tg_runs_find(char ***paths, const char *parent, tg_error *error);
/* Reads a run as tg_run_folder_read does, but the history need not be zeroed, and a running job's step is
 * that of this instant. */
bool tg_runs_read(const char *path, tg_history *history, tg_error *error);
/* Returns the last step of the newest attempt that made one, or TG_NO_STEP. */
int64_t tg_runs_step(const tg_history *history);
/* Says where a run folder that we have chosen is, unless it is under .trainguard/ here. */
void tg_runs_mention_if_elsewhere(const char *path);
