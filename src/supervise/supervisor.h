/* Carries a run to its end: attempt after attempt, until it finishes, is stopped, or cannot go on. */
#pragma once

#include "loop/recorder.h"
#include "process/helper.h"

/* `history` holds the settings and any earlier attempts, and is left with the run's state and exit code.
 * `command` is the real one, which the settings hold only masked. Call it once in a process, before any
 * thread is started. Returns false for a failure of our own. */
bool tg_supervise(tg_run_folder *folder, tg_history *history, char *const *command,
                  const tg_announcer *announcer, tg_error *error);

/* The kinds of helper that a supervisor starts, for tg_helper_serve. */
extern const tg_helper *const tg_supervisor_helpers[];
