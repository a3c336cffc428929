/* The folders that hold the runs and hunts of this working folder, but for those with --dir. The first is
 * .trainguard/ here. The others stand in where that cannot be written, and are named after the working
 * folder. Every `out` holds TG_PATH_MAX bytes. */
#pragma once

#include "os/path.h"

typedef enum {
    TG_RUN_PARENT_HERE,
    TG_RUN_PARENT_STATE, /* beside the machine's history */
    TG_RUN_PARENT_TEMPORARY,
    TG_RUN_PARENT_COUNT,
} tg_run_parent;

/* False if there is no such place, or if it is another user's. It need not exist. */
bool tg_run_parents_find(char *out, tg_run_parent which);
/* Chooses the first parent that can be made and written. Nodes do not share a temporary folder. */
bool tg_run_parents_choose(char *out, bool for_nodes, tg_error *error);
