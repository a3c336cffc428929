/* A job can remove the run folder along with its own output, out of the Python layer's sight: `rm -rf out`.
 * We then put back what we still have open. If the job did it as it started, a restart would do it again, to
 * all that it was to resume from, so none is made while the run is in that folder. */
#pragma once

#include "journal/run_folder.h"

/* Zero it to start. */
typedef struct {
    int intact_in_attempt; /* the newest in which the run folder was still there after a step */
} tg_cleared_watch;

/* Looks whether the journal is still there, and puts it back if not. While the job is alive, a folder of its
 * own is left for it to make again. It can block, so call it from a task or between attempts. */
void tg_cleared_look(tg_cleared_watch *watch, const tg_run_folder *folder, int attempt, int64_t step,
                     bool is_job_alive);
/* Fails if the job would clear the run folder at its next start. */
bool tg_cleared_allows_start(const tg_run_folder *folder, tg_error *error);
