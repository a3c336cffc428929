#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/help.h"
#include "doctor/child.h"
#include "hunt/trial.h"
#include "os/startup.h"
#include "standby/gate.h"
#include "supervise/supervisor.h"

#define ENTRY(name, heading) {&tg_command_##name, heading},
static const tg_command_entry all[] = {TG_COMMANDS(ENTRY){0}};

int main(int count, char **arguments) {
    arguments = tg_startup(&count, arguments);
    if (count == 3 && strcmp(arguments[1], TG_HELPER_COMMAND) == 0)
        return tg_helper_serve(tg_supervisor_helpers, arguments[2]) ? 0 : TG_EXIT_OWN_FAILURE;
    if (count == 4 && strcmp(arguments[1], TG_CHILD_COMMAND) == 0)
        return tg_child_serve(arguments[2], arguments[3]) ? 0 : TG_EXIT_OWN_FAILURE;
    if (count > 2 && strcmp(arguments[1], TG_TRIAL_COMMAND) == 0)
        return tg_command_trial(arguments + 2);
    if (count > 4 && strcmp(arguments[1], TG_GATE_COMMAND) == 0)
        return tg_gate_serve(arguments + 2);
    if (count < 2) {
        tg_help_print_program(stderr, all);
        return TG_EXIT_OWN_FAILURE;
    }
    const char *name = arguments[1];
    TG_EACH_COMMAND (entry, all)
        if (strcmp(name, entry->command->name) == 0)
            return entry->command->main ? entry->command->main(arguments + 2)
                                        : entry->command->describe_all(arguments + 2, all);
    if (strcmp(name, "--version") == 0) {
        puts("trainguard " TG_VERSION);
    } else if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        tg_help_print_program(stdout, all);
    } else {
        tg_cli_say("there is no command '%s'. To supervise a job: trainguard run -- COMMAND...\n"
                   "See `trainguard --help`.",
                   name);
        return TG_EXIT_OWN_FAILURE;
    }
    return 0;
}
