/* Which of the job's processes this is, in terms that hold across attempts (python/trainguard/_process.py).
 */
#pragma once

#include <stddef.h>

#include "os/compiler.h"

/* Counts a start of this command line, and returns the process's name. Call it once. */
TG_EXPORT const char *tg_job_claim_command(const char *command, size_t size);
