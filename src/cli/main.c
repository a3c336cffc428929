#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "doctor/child.h"
#include "hunt/trial.h"
#include "os/startup.h"
#include "supervise/helper.h"

#define ADDRESS(name) &tg_command_##name,
static const tg_command *const commands[] = {TG_COMMANDS(ADDRESS) NULL};

static void print_help(FILE *to) {
    fputs("trainguard carries a training job through crashes and hangs.\n\n"
          "Usage: trainguard COMMAND [OPTIONS]\n\n",
          to);
    for (const tg_command *const *command = commands; *command; command++)
        fprintf(to, "  %-9s %s\n", (*command)->name, (*command)->summary);
    fputs("\nExamples:\n"
          "  trainguard run -- yolo train data=coco8.yaml model=yolo11n.pt\n"
          "  trainguard run --resume-with '--resume {checkpoint}' -- python train.py\n"
          "  trainguard status\n\n"
          "`trainguard COMMAND --help` says more; `trainguard --version` prints the version.\n",
          to);
}

int main(int count, char **arguments) {
    arguments = tg_startup(&count, arguments);
    if (count == 3 && strcmp(arguments[1], TG_HELPER_COMMAND) == 0)
        return tg_helper_serve(arguments[2]) ? 0 : TG_EXIT_OWN_FAILURE;
    if (count == 4 && strcmp(arguments[1], TG_CHILD_COMMAND) == 0)
        return tg_child_serve(arguments[2], arguments[3]) ? 0 : TG_EXIT_OWN_FAILURE;
    if (count > 2 && strcmp(arguments[1], TG_TRIAL_COMMAND) == 0)
        return tg_command_trial(arguments + 2);
    if (count < 2) {
        print_help(stderr);
        return TG_EXIT_OWN_FAILURE;
    }
    const char *name = arguments[1];
    for (const tg_command *const *command = commands; *command; command++)
        if (strcmp(name, (*command)->name) == 0)
            return (*command)->main(arguments + 2);
    if (strcmp(name, "--version") == 0) {
        puts("trainguard " TG_VERSION);
    } else if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_help(stdout);
    } else {
        tg_cli_say("there is no command '%s'. To supervise a job: trainguard run -- COMMAND...\n"
                   "See `trainguard --help`.",
                   name);
        return TG_EXIT_OWN_FAILURE;
    }
    return 0;
}
