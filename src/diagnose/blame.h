/* Which rank is to blame? Pure. */
#pragma once

#include "model/ranks.h"

/* Compares ranks, given in rising order: one machine's, or those of several put together. `world_size` tells
 * whether that is all of them. It leaves the blame's exit code 0. */
void tg_blame_compare(const tg_rank *ranks, int count, int world_size, tg_blame *blame);

/* What a line of a rank's output makes of that rank: failed, lost a peer, or timed out. */
tg_rank_state tg_blame_read_error(const char *line);
/* What an uncaught exception, "RuntimeError: ...", makes of its rank. */
tg_rank_state tg_blame_read_exception(const char *title);
