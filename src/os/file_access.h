/* On Windows a file that is open, even only for reading, can make a rename or a delete fail. So the helper
 * that reads a run's checkpoints holds the run's file lock, and a process of the job that fails in that way
 * takes the lock and tries again. Elsewhere these do nothing. */
#pragma once

#include <stdbool.h>

/* Call before the others. A process stays with the first run that it joins. */
void tg_file_access_join(const char *run_folder);
/* Waits, for ten minutes at most. A thread may take it twice, and a holder's death ends it. */
bool tg_file_access_take(void);
void tg_file_access_end(void);
