/* Carries a run to its end: attempt after attempt, until it finishes, is stopped, or cannot go on. */
#pragma once

#include <stdatomic.h>

#include "journal/run_folder.h"

/* Told of each record as it is journaled. */
typedef void tg_announce(void *context, const tg_history *history, tg_record_kind kind);

/* `history` holds the settings and any earlier attempts, and is left with the run's state and exit code.
 * `command` is the real one, which the settings hold only masked. Call it once in a process, before any
 * thread is started. False for a failure of our own. */
bool tg_supervise(tg_run_folder *folder, tg_history *history, char *const *command, tg_announce *announce,
                  void *context, tg_error *error);
/* Counts the signals to stop, which go on being caught after that has returned. */
const atomic_int *tg_supervise_stops(void);
