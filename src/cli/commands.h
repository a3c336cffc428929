/* Every subcommand, in the order of `trainguard --help`, with the heading of the group that it starts. NAME.c
 * defines tg_command_NAME. */
#pragma once

#include "cli/cli.h"

// clang-format off
#define TG_COMMANDS(X) \
    X(run, "Run a job") \
    X(resume, NULL) \
    X(stop, NULL) \
    X(status, "Follow your runs") \
    X(list, NULL) \
    X(clean, NULL) \
    X(report, NULL) \
    X(explain, "Find a cause") \
    X(remedies, NULL) \
    X(hunt, NULL) \
    X(doctor, NULL) \
    X(fence, NULL) \
    X(verify, "Check a checkpoint") \
    X(salvage, NULL) \
    X(settings, "Set up") \
    X(completions, NULL) \
    X(manual, NULL) \
    X(flags, NULL) \
    /* end */
// clang-format on

#define TG_DECLARE_COMMAND(name, heading) extern const tg_command tg_command_##name;
TG_COMMANDS(TG_DECLARE_COMMAND)

/* A trial of a hunt, in a process of its own (hunt/trial.h). */
int tg_command_trial(char **arguments);
