/* With this stand-in for `date`, a launch script that names its folder for the time comes to the same folder
 * in every attempt. */
#pragma once

#include <stdbool.h>

/* Writes the stand-in under the ledger's folder, and puts the folder that goes first on PATH in `out`.
 * Returns false where there is no POSIX shell. */
bool tg_date_install(char *out, const char *files);
