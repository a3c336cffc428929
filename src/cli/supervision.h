/* What `run` and `resume` share: the options that become settings, and the supervising itself. */
#pragma once

#include "cli/cli.h"
#include "journal/run_folder.h"

/* Zero or -1 where an option was not given. */
typedef struct {
    const char *folder, *resume_with;
    const char *checkpoints[TG_CLI_LIST_MAX], *watches[TG_CLI_LIST_MAX], *variables[TG_CLI_LIST_MAX];
    const char *with_remedies[TG_CLI_LIST_MAX], *without_remedies[TG_CLI_LIST_MAX];
    double hang_after, wait_limit, grace, keep_gigabytes, log_megabytes;
    int max_restarts, remedies, standby, keep;
    double test_seconds;
    bool no_checks, unattended;
    double snapshot_percent, snapshot_gigabytes, snapshot_write;
    int snapshot_every;
    bool no_snapshots;
    int nodes, node;
    bool take_over;
} tg_supervision_options;

extern tg_supervision_options tg_supervision;
/* The options that fill it (supervision_options.c). `resume` has all but the first few. */
extern const tg_option tg_supervision_table[];
enum { TG_SUPERVISION_RUN_ONLY = 3 };

/* Parses as tg_cli_parse does, and checks the options against each other. */
int tg_supervision_parse(const tg_command *command, char **arguments);
/* Exits with a usage error unless `word` is NAME or NAME=ARGUMENT for a remedy that can be preset. */
void tg_supervision_check_preset(const tg_command *command, const char *option, const char *word);
/* Puts the options that were given over a run's settings, and defaults where it has none. */
bool tg_supervision_apply(const tg_supervision_options *options, tg_settings *settings, tg_error *error);
/* Which node this is, by the options, the scheduler, and the command if that is not NULL. A `count` above 0
 * is that of the run's nodes. */
bool tg_supervision_place(tg_placement *placement, char *const *command, int count, tg_error *error);
/* As tg_run_folder_join, for a run that `trainguard stop` can then reach. */
bool tg_supervision_take(tg_run_folder *folder, const char *path, const tg_placement *placement,
                         tg_history *history, tg_error *error);
/* `shown` is the run folder as the user would type it. Returns the exit code. */
int tg_supervision_run(tg_run_folder *folder, const char *shown, tg_history *history, char *const *command);
