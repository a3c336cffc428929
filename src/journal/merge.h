/* One history of a run on several nodes. Each node journals what all have agreed on, so the journal that is
 * furthest on tells the story, and the statuses add what is happening now. */
#pragma once

#include "journal/journal.h"
#include "model/node_status.h"

/* `history` comes from any one node's journal, and is replaced. `*supervised` says whether any node
 * is alive. */
bool tg_merge_nodes(const char *folder, tg_history *history, bool *supervised, tg_error *error);
/* Adds what one node has reported of its part of an attempt. */
void tg_merge_node_status(tg_attempt *attempt, const tg_node_status *status);
