/* From a list of arguments and variables to what CreateProcess takes. */
#pragma once

#include <wchar.h>

#include "os/path.h"

/* Owns its three strings. */
typedef struct {
    wchar_t *program, *line, *environment;
} tg_windows_command;

/* Makes a command line from arguments and variables as a tg_tree_request has them. Fails with
 * TG_ERROR_NOT_FOUND when there is no such program. Free the command in any case. */
bool tg_windows_command_make(tg_windows_command *command, char *const *arguments, char *const *variables,
                             tg_error *error);
void tg_windows_command_free(tg_windows_command *command);
