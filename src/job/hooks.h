/* The layer calls these at every step, as Python's own built-in functions. A step sweeps the processor's
 * caches, and a call through ctypes then spends several microseconds on fetching ctypes' own code. */
#pragma once

#include "job/job.h"

/* Returns a new reference to the function of that name in job/hooks.c, with `held` for it to keep; NULL if
 * there is none. */
TG_EXPORT void *tg_job_hooks_make(const char *name, void *held);
