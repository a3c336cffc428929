/* Signs of trouble that only the job itself can see. As in job.h, the Python layer calls these. */
#pragma once

#include <stdint.h>

#include "os/compiler.h"

/* A save failed because it was refused memory, whatever error it then raised. */
TG_EXPORT void tg_job_refused(const char *title);
/* The step since which the loss has been NaN, or -1 when it is a number again. */
TG_EXPORT void tg_job_loss(int64_t nan_since);
