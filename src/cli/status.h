/* What `status` and its --watch share. `path` is the run folder as the user would type it. */
#pragma once

#include "cli/cli.h"
#include "model/history.h"

void tg_status_print(const tg_history *history, const char *path);
/* The caller releases it. */
json_t *tg_status_json(const tg_history *history, const char *path);
/* Follows a run that has been read, until it ends. `every` is 0 for the usual. False if it can no longer be
 * read or shown. */
bool tg_status_watch(tg_history *history, const char *path, bool json, double every, tg_error *error);
