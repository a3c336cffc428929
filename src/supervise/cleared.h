/* A job can remove the run folder along with its own output, out of the Python layer's sight: `rm -rf out`.
 * We then put back what we still have open. If the job did it as it started, a restart would do it again, to
 * all that it was to resume from, so none is made while the run is in that folder. */
#pragma once

#include "supervise/run.h"

/* Whether the journal is still the file that we write. It can block, and any thread may call it. */
bool tg_cleared_look(const tg_run_folder *folder);
/* Takes what a look has found. While the job is `alive`, a folder of its own is left for it to make again. */
void tg_cleared_take(tg_run *run, bool is_cleared, bool alive);
/* Fails if the job would clear the run folder at its next start. */
bool tg_cleared_allows_start(const tg_run *run, tg_error *error);
