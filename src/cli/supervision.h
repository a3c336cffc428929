/* What `run` and `resume` share: reading their options, and the supervising itself. */
#pragma once

#include "cli/cli.h"
#include "cli/sources.h"
#include "journal/run_folder.h"

/* Parses as tg_cli_parse does, and checks the options against each other. */
int tg_supervision_parse(const tg_command *command, char **arguments);
/* Adds what the variables and the project's file give, with the same checks. */
bool tg_supervision_load(tg_sources_request request, tg_error *error);
/* Which node this is, by the options, the scheduler, and the command if that is not NULL. A `count` above 0
 * is that of the run's nodes. */
bool tg_supervision_place(tg_launcher *launcher, char *const *command, int count, tg_error *error);
/* Joins a run folder as tg_run_folder_join does, so that `trainguard stop` can then reach the run. */
bool tg_supervision_take(tg_run_folder *folder, const char *path, const tg_launcher *launcher,
                         tg_history *history, tg_error *error);
/* Whether this process is in the run's Slurm job, which has been requeued. */
bool tg_supervision_is_back_after_requeue(const tg_slurm *stored);
/* `shown` is the run folder as the user would type it. Returns the exit code. */
int tg_supervision_run(tg_run_folder *folder, const char *shown, tg_history *history, char *const *command);
