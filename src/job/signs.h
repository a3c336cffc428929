/* Signs of trouble that only the job itself can see. As in job.h, the Python layer calls these. */
#pragma once

#include <stdint.h>

#include "os/compiler.h"

/* A save failed because it was refused memory, whatever error it then raised. */
TG_EXPORT void tg_job_refused(const char *title);
/* The step since which the loss has been NaN, or -1 when it is a number again. */
TG_EXPORT void tg_job_loss(int64_t nan_since);
/* A PyTorch operation ended the job. `line` is the job's own. If a reproducer was written, `launch` has a
 * line each for the operation's name, the job's Python and each of its variables. The sizes are its GPU's, or
 * 0. */
TG_EXPORT void tg_job_operation(const char *error, const char *line, const char *launch, int64_t used,
                                int64_t total);
