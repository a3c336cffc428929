/* A lease: the right to be one node of a run. Each supervisor that takes it claims the lease's next life, so
 * that two can never both believe that they hold it, whatever the file system makes of locks. These can
 * block. */
#pragma once

#include "journal/run_folder.h"

/* Takes the supervisor's lock and the lease that `launcher` asks for. Sets the folder's node, and its status
 * to what the last holder left. `shown` is the folder as the user gave it. */
bool tg_node_lease_take(tg_run_folder *folder, const tg_launcher *launcher, const char *shown,
                        tg_error *error);
/* Whether a later supervisor has taken it from that life. */
bool tg_node_lease_is_lost(const char *folder, int node, int life);
/* Tells the others that no process of ours is left. */
void tg_node_lease_leave(tg_run_folder *folder);
/* Whether a supervisor holds the node's lease. On its own host the lock and the process tell, and elsewhere
 * the age of its status. */
bool tg_node_lease_is_held(const char *folder, int node, const tg_node_status *status);
