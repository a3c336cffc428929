/* For the thread that tells which of Python's threads could wake which (python/trainguard/_hooks/reach.py).
 */
#pragma once

#include "job/job.h"

/* Rests for `rest` seconds, then blocks until the supervisor has a new question. Returns the thread that made
 * progress last, or 0. */
TG_EXPORT int64_t tg_job_reach_await(double rest);
/* `rows` are tg_reach. */
TG_EXPORT void tg_job_reach_answer(const void *rows, int count);
