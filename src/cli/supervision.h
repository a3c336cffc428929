/* What `run` and `resume` share: the options that become settings, and the supervising itself. */
#pragma once

#include "cli/cli.h"
#include "journal/run_folder.h"

#define TG_SUPERVISION_HELP                                                                                  \
    "  --resume-with ARGS    add ARGS to the command on later attempts; {checkpoint} in them\n"              \
    "                        becomes the newest verified checkpoint. No shell reads them\n"                  \
    "  --checkpoint PATH     the file, folder or wildcard to keep and resume from, where we\n"               \
    "                        cannot see or guess it; may repeat\n"                                           \
    "  --hang-after SECONDS  restart after this long without progress (default: learn the\n"                 \
    "                        job's pace, and only warn if it has no steps or no checkpoint)\n"               \
    "  --watch PATH          a file or folder whose change is progress; may repeat\n"                        \
    "  --remedies MODE       auto: try workarounds, one at a time (the default); advise: only\n"             \
    "                        name them; off. `trainguard remedies` lists them\n"                             \
    "  --with-remedy NAME    start with this one, as NAME or NAME=ARGUMENT; may repeat\n"                    \
    "  --without-remedy NAME never try this one; may repeat\n"                                               \
    "  --wait-limit SECONDS  how long a remedy may wait for a GPU or for room on the disk\n"                 \
    "  --max-restarts N      in the whole run (default 100)\n"                                               \
    "  --grace SECONDS       after a stop signal, kill a job that is idle this long (default 60)\n"          \
    "  --standby WHEN        keep a second Python ready to take over: auto (after 10 s of\n"                 \
    "                        training, the default), on (from the first step) or off\n"                      \
    "  --no-checks           no look at the machine first, and no test of a suspect part\n"                  \
    "  --test-for SECONDS    how long to test a part that a verdict suspects (default 20)\n"                 \
    "  --snapshot-budget PERCENT\n"                                                                          \
    "                        the share of the job's time that snapshots may cost (default 1)\n"              \
    "  --snapshot-every STEPS\n"                                                                             \
    "                        take them at this pace instead, whatever that costs\n"                          \
    "  --snapshot-write SECONDS\n"                                                                           \
    "                        how often to write one to the disk (default: 60 to 600, by size)\n"             \
    "  --snapshot-gb SIZE    the memory that they may use (default: half of what is left)\n"                 \
    "  --no-snapshots        take none\n"                                                                    \
    "  --keep N              generations of checkpoints to keep (default 3)\n"                               \
    "  --keep-gb SIZE        the disk that they may use (default: a share of what is free)\n"                \
    "  --log-mb SIZE         the cap on each attempt's kept output (default 8)\n"

/* Zero or -1 where an option was not given. */
typedef struct {
    const char *folder, *resume_with;
    const char *checkpoints[TG_CLI_LIST_MAX], *watches[TG_CLI_LIST_MAX], *variables[TG_CLI_LIST_MAX];
    const char *with_remedies[TG_CLI_LIST_MAX], *without_remedies[TG_CLI_LIST_MAX];
    double hang_after, wait_limit, grace, keep_gigabytes, log_megabytes;
    int max_restarts, remedies, standby, keep;
    double test_seconds;
    bool no_checks;
    double snapshot_percent, snapshot_gigabytes, snapshot_write;
    int snapshot_every;
    bool no_snapshots;
} tg_supervision_options;

/* Parses as tg_cli_parse does. Only `run` has --dir and --keep-env. */
int tg_supervision_parse(const tg_command *command, char **arguments, bool is_run,
                         tg_supervision_options *options);
/* Exits with a usage error unless `word` is NAME or NAME=ARGUMENT for a remedy that can be preset. */
void tg_supervision_check_preset(const tg_command *command, const char *option, const char *word);
/* Puts the options that were given over a run's settings, and defaults where it has none. */
bool tg_supervision_apply(const tg_supervision_options *options, tg_settings *settings, tg_error *error);
/* `shown` is the run folder as the user would type it. Returns the exit code. */
int tg_supervision_run(tg_run_folder *folder, const char *shown, tg_history *history, char *const *command);
