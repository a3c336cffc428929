/* The start or the end of one of an attempt's files, which may be of any size. */
#pragma once

#include "model/history.h"

typedef struct {
    char *text; /* not cleaned; NULL when the file is missing or blank. The caller frees it */
    bool is_whole;
} tg_excerpt;

/* Whole lines, about `most` bytes of them but at least one. Of a line that a progress bar has redrawn, only
 * the last state counts. `folder` is the run's. */
tg_excerpt tg_excerpt_start(const char *folder, const tg_attempt *attempt, const char *name, size_t most);
tg_excerpt tg_excerpt_end(const char *folder, const tg_attempt *attempt, const char *name, size_t most);
/* The traceback or the stacks of a failure. `*name` receives the file's. */
tg_excerpt tg_excerpt_stacks(const char *folder, const tg_attempt *attempt, size_t most, const char **name);
