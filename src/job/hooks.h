/* What the layer calls at every step, as Python's own built-in functions. A step sweeps the processor's
 * caches, and a call through ctypes then spends several microseconds on fetching ctypes' own code. We link to
 * no Python: the layer hands us the few functions of the stable ABI that we need. */
#pragma once

#include "job/job.h"

/* `functions` are those that job/hooks.c lists. */
TG_EXPORT void tg_job_hooks_prepare(void (*const *functions)(void));
/* A new reference to the function of that name in job/hooks.c, with `held` for it to keep; NULL if there is
 * none.
 */
TG_EXPORT void *tg_job_hooks_make(const char *name, void *held);
