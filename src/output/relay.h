/* Carries the job's output to where ours goes, byte for byte, and keeps a copy without its secrets. A thread
 * for each stream reads and writes in turn, so a slow reader holds the job back exactly as it would without
 * us. */
#pragma once

#include <stdatomic.h>

#include "os/file.h"

typedef struct tg_output tg_output;

/* The caller gives `*for_output` and `*for_errors` to the job, then calls tg_output_handed_over. */
tg_output *tg_output_open(tg_file *for_output, tg_file *for_errors, tg_error *error);
/* Until then, what the job writes is held back. A file system that stalls costs some of the log, and never
 * holds the job back. */
bool tg_output_start(tg_output *output, const char *log_path, uint64_t log_cap, tg_error *error);
void tg_output_handed_over(tg_output *output);
uint64_t tg_output_bytes(const tg_output *output);
/* Whoever reads our output has stopped doing so, which blocks the job. */
bool tg_output_is_blocked(const tg_output *output);
void tg_output_resize(tg_output *output);
/* Once the job's processes have ended: waits until all that they wrote is delivered, and frees `output`. With
 * `*gives_up` above 0, a reader that has stopped is not waited for. `gives_up` may be NULL. */
void tg_output_finish(tg_output *output, const atomic_int *gives_up);
/* Call before that if processes stay behind. What they write goes on reaching our reader after we
 * have gone. */
void tg_output_leave_open(tg_output *output);

/* Ends a progress bar's line on standard error, so that what we say starts on its own. Any thread may call
 * it, and it can block. */
void tg_output_end_line(void);
