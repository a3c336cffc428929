/* The files that a run has left in its folder. That may be the job's output folder too, so only the names
 * in the table of disk/ours.c are ours. No link is followed. */
#pragma once

#include "model/history.h"

/* Whether `path` is a folder with a journal of its own, and neither of them is a link. */
bool tg_run_files_is_run(const char *path, tg_error *error);
/* The bytes that removing them frees: a file that has another name elsewhere does not count. */
uint64_t tg_run_files_size(const char *path, const tg_history *history);
/* What the adapters kept for a resume, which includes copies of the model. */
void tg_run_files_remove_adapters(const char *path);
/* The record of the job's code and variables, in the folder that holds a node's attempts. */
void tg_run_files_remove_inputs(const char *path);
/* Takes a finished run's bookkeeping out of the folders that the job has too. */
void tg_run_files_tidy(const char *path, const tg_history *history);
/* Holds the run's locks meanwhile, and fails with TG_ERROR_BUSY if another process has one. The folder goes
 * too, unless `*others_remain` in it. */
bool tg_run_files_remove(const char *path, const tg_history *history, bool *others_remain, tg_error *error);
