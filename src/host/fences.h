/* The cores that this user's jobs are kept off on this machine (docs/reference/formats.md). The file is a
 * log, in which the newest line about a core counts. For one thread of a process. */
#pragma once

#include "model/past.h"

typedef enum {
    TG_FENCE_CONFIRMED, /* by a trial */
    TG_FENCE_ADDED,     /* by the user */
    TG_FENCE_LIFTED,    /* by the user */
    TG_FENCE_UNDONE,    /* the crashes went on during its trial */
} tg_fence_change;

/* Newest first. */
void tg_fences_read(tg_fences *fences);
/* `cpus` are those of one core. */
bool tg_fences_change(tg_fence_change change, const tg_cpus *cpus, const char *reason, tg_error *error);
tg_cpus tg_fences_cpus(const tg_fences *fences);
