/* What a rank, and a launcher of ranks, tell the supervisor. Before a successful attach, all do nothing. */
#pragma once

#include "channel/channel.h"

/* Fills in the rank from the environment, or from `parent`, which is NULL unless this process is a fork. */
void tg_job_find_rank(tg_progress *initial, const tg_progress *parent);
/* This process is joining a process group. For a negative number, the environment is asked. */
TG_EXPORT void tg_job_join(int rank, int world_size);
/* This process launches ranks, so a RANK in its environment is its machine's number. */
TG_EXPORT void tg_job_become_launcher(void);
