/* A seat: the right to be one node of a run. Each supervisor that takes it claims the seat's next life, so
 * that two can never both believe that they hold it, whatever the file system makes of locks. These can
 * block. */
#pragma once

#include "journal/run_folder.h"

/* Takes the supervisor's lock and the seat that `placement` asks for. Sets the folder's node, and its post to
 * what the last holder left. `shown` is the folder as the user gave it. */
bool tg_node_lease_take(tg_run_folder *folder, const tg_launcher *placement, const char *shown,
                        tg_error *error);
/* Whether a later supervisor has taken it from that life. */
bool tg_node_lease_is_lost(const char *folder, int node, int life);
/* Tells the others that no process of ours is left. */
void tg_node_lease_leave(tg_run_folder *folder);
/* As far as a reader can tell: by the lock and the process on its own host, elsewhere by the post's age. */
bool tg_node_lease_is_held(const char *folder, int node, const tg_node_status *post);
