/* Carries the job's output to where ours goes, byte for byte, and keeps a copy without its secrets. A thread
 * for each stream reads and writes in turn, so a slow reader holds the job back exactly as it would without
 * us. */
#pragma once

#include <stdatomic.h>

#include "os/file.h"

typedef struct tg_output tg_output;

/* The caller gives `*for_output` and `*for_errors` to the job, then calls tg_output_handed_over. */
tg_output *tg_output_open(tg_file *for_output, tg_file *for_errors, tg_error *error);
/* Until then, what the job writes is held back. For a log on a file system that may stall, give `is_stalled`
 * (supervise/spool.h). */
bool tg_output_start(tg_output *output, const char *log_path, uint64_t log_cap, atomic_bool *is_stalled,
                     tg_error *error);
void tg_output_handed_over(tg_output *output);
uint64_t tg_output_bytes(const tg_output *output);
/* Whoever reads our output has stopped doing so, which blocks the job. */
bool tg_output_is_blocked(const tg_output *output);
void tg_output_resize(tg_output *output);
/* Ends a progress bar's line on standard error, so that what we say starts on its own. */
void tg_output_end_line(tg_output *output);
/* Once the job's processes have ended: waits until all that they wrote is delivered, and frees `output`. */
void tg_output_finish(tg_output *output, bool end_line);
