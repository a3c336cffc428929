/* Signs of trouble that only the job itself can see. As in job.h, the Python layer calls these. */
#pragma once

#include <stdint.h>

#include "base/compiler.h"

/* A save failed because it was refused memory, whatever error it then raised. */
TG_EXPORT void tg_job_refused(const char *title);
/* The step since which the loss has been NaN, or -1 when it is a number again. */
TG_EXPORT void tg_job_loss(int64_t nan_since);
/* A value of the loss, for the report's plot. */
TG_EXPORT void tg_job_sample_loss(float loss);
/* What the job has imported, as in tg_platform. */
TG_EXPORT void tg_job_software(const char *lines);
/* A PyTorch operation ended the job. `line` is the job's own. If a reproducer was written, `launch` has a
 * line each for the operation's name, the job's Python and each of its variables. The sizes are its GPU's, or
 * 0. */
TG_EXPORT void tg_job_operation(const char *error, const char *line, const char *launch, int64_t used,
                                int64_t total);
/* The weights are NaN too. `last_sound` is the last step whose loss was seen to be a number. The supervisor
 * may end the job before this returns. */
TG_EXPORT void tg_job_diverged(int64_t nan_since, int64_t last_sound);
TG_EXPORT void tg_job_nan_origin(const char *words);
/* The job goes on to other work, so it has accepted whatever came of the training before. */
TG_EXPORT void tg_job_move_on(void);

enum { TG_HOLD_GIVE_UP, TG_HOLD_WAIT, TG_HOLD_TRY };

/* One short turn of waiting for room for a save of `size` bytes (0 if unknown); returns one of the above.
 * `waited` is in seconds since the last try, and `room`, which starts at -1, is the call's own. */
TG_EXPORT int tg_job_hold_save(const char *path, int64_t size, double waited, int64_t *room);
