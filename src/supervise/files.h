/* The supervisor's side of the job's files: it has a helper hold them before each restart, and put them back
 * if the run stops (ledger/held.h). Each node looks after its own. All accept a run that has no tg_files. */
#pragma once

#include "channel/files.h"
#include "supervise/run.h"

/* Starts the ledger, and gives the job the run's seed. NULL for a hunt's trial, or without memory. */
tg_files *tg_files_open(tg_run *run);
/* Before the store is looked at: undoes the top of an attempt that ended in it. */
void tg_files_settle(tg_run *run);
/* Before each attempt. False, with the plan's reason, if it must not start. */
bool tg_files_secure(tg_run *run, tg_plan *plan);
/* The job's newest file that may be a checkpoint though we did not see it saved as one; else empty. */
const char *tg_files_unknown_checkpoint(const tg_run *run);
void tg_files_attach(tg_run *run, tg_files_board *board, const tg_plan *plan);
/* On every turn of the loop, with the step that the job has reached. */
void tg_files_turn(tg_run *run, tg_files_board *board, int64_t step);
void tg_files_close(tg_run *run, bool finished);
