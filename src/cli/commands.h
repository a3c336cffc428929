/* Every subcommand, in the order of `trainguard --help`. NAME.c defines tg_command_NAME. */
#pragma once

#include "cli/cli.h"

// clang-format off
#define TG_COMMANDS(X) \
    X(run) \
    X(resume) \
    X(status) \
    X(explain) \
    X(remedies) \
    X(verify) \
    X(salvage) \
    X(hunt) \
    X(flags) \
    X(doctor) \
    X(fence) \
    /* end */
// clang-format on

#define TG_DECLARE_COMMAND(name) extern const tg_command tg_command_##name;
TG_COMMANDS(TG_DECLARE_COMMAND)

/* A trial of a hunt, in a process of its own (hunt/trial.h). */
int tg_command_trial(char **arguments);
