/* The evidence against a failing part, as plain text for a shop or a maker's support desk. It draws on the
 * machine's history, so it is for the thread that uses that. */
#pragma once

#include "base/error.h"
#include "doctor/doctor.h"

#define TG_SHEET_NAME "hardware-evidence.txt"

/* `checkup` is NULL when nothing was tested. `cpu` is of the core at fault, or -1 for whichever the checkup
 * names, if any. */
bool tg_sheet_write(const char *path, const tg_checkup *checkup, int cpu, tg_error *error);
/* Writes one beside the machine's history if a part has failed. `path` holds TG_PATH_MAX bytes, and is left
 * empty unless there is a sheet. */
bool tg_sheet_keep(char *path, const tg_checkup *checkup, tg_error *error);
