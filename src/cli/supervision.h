/* What `run` and `resume` share: the options that become settings, and the supervising itself. */
#pragma once

#include "cli/sources.h"
#include "journal/run_folder.h"

/* Zero or -1 where an option was not given. */
typedef struct {
    const char *folder, *resume_with;
    const char *checkpoints[TG_CLI_LIST_MAX], *watches[TG_CLI_LIST_MAX], *variables[TG_CLI_LIST_MAX];
    const char *with_remedies[TG_CLI_LIST_MAX], *without_remedies[TG_CLI_LIST_MAX];
    double hang_after, wait_limit, grace, keep_gigabytes, log_megabytes;
    int max_restarts, remedies, standby, keep;
    double test_seconds;
    bool no_checks, unattended, allow_lost_state;
    double snapshot_percent, snapshot_gigabytes, snapshot_write;
    int snapshot_every;
    bool no_snapshots;
    int nodes, node;
    bool take_over;
    const char *on_event, *config;
    int events; /* a tg_events_mode */
    double event_seconds;
    bool no_config;
} tg_supervision_options;

extern tg_supervision_options tg_supervision;
/* The options that fill it (supervision_options.c). `resume` has all but the first few. */
extern const tg_option tg_supervision_table[];
enum { TG_SUPERVISION_RUN_ONLY = 3 };

// clang-format off
#define TG_SUPERVISION_CONFIG_OPTIONS \
    {.name = "--config", .value = "FILE", .text = &tg_supervision.config, .flag_only = true, \
     .variable = TG_SOURCES_FILE_VARIABLE, \
     .help = "read settings from this file", .usual = TG_SOURCES_FILE ", here or in a folder above"}, \
    {.name = "--no-config", .flag = &tg_supervision.no_config, .flag_only = true, .help = "from no file"}
// clang-format on

/* Parses as tg_cli_parse does, and checks the options against each other. */
int tg_supervision_parse(const tg_command *command, char **arguments);
/* Adds what the variables and the project's file give, with the same checks. */
bool tg_supervision_load(tg_sources_request request, tg_error *error);
/* The checks themselves (supervision_checks.c). */
bool tg_supervision_check(tg_error *error);
/* False unless `word` is NAME or NAME=ARGUMENT for a remedy that can be preset. */
bool tg_supervision_check_preset(const char *option, const char *word, tg_error *error);
/* Whether one of `words` is for the same remedy, with any argument. */
bool tg_supervision_lists_remedy(const char *const *words, const char *word);
/* Puts the options that were given over a run's settings, and defaults where it has none. */
bool tg_supervision_apply(const tg_supervision_options *options, tg_settings *settings, tg_error *error);
/* Which node this is, by the options, the scheduler, and the command if that is not NULL. A `count` above 0
 * is that of the run's nodes. */
bool tg_supervision_place(tg_launcher *placement, char *const *command, int count, tg_error *error);
/* As tg_run_folder_join, for a run that `trainguard stop` can then reach. */
bool tg_supervision_take(tg_run_folder *folder, const char *path, const tg_launcher *placement,
                         tg_history *history, tg_error *error);
/* Whether this process is in the run's Slurm job, which has been requeued. */
bool tg_supervision_is_back_after_requeue(const tg_slurm *stored);
/* `shown` is the run folder as the user would type it. Returns the exit code. */
int tg_supervision_run(tg_run_folder *folder, const char *shown, tg_history *history, char *const *command);
