/* The run folder of a Slurm job that names none: the same on all its nodes, and after a requeue. */
#pragma once

#include "base/error.h"
#include "model/node.h"

/* `out` holds TG_PATH_MAX bytes, and is left empty where the usual
 * new folder will do: outside Slurm, and for one node at a terminal. */
bool tg_slurm_folder_choose(char *out, char *const *command, const tg_launcher *launcher, tg_error *error);
