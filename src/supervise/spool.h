/* Writes a log from a thread of its own, so that a network file system that stalls costs some of the log and
 * never holds the job back. One thread at a time. */
#pragma once

#include <stdatomic.h>

#include "supervise/log.h"

typedef struct tg_spool tg_spool;

/* It has `log` to itself until it is closed. NULL when memory or threads have run out. `*is_stalled` says
 * whether a write has long gone unanswered. */
tg_spool *tg_spool_open(tg_log *log, atomic_bool *is_stalled);
void tg_spool_write(tg_spool *spool, const char *bytes, size_t size);
/* Waits until all is written. Accepts NULL. */
void tg_spool_close(tg_spool *spool);
