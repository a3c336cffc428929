/* The job's side of its inputs (inputs/table.h), for python/trainguard/_files/inputs.py. Objects are
 * Python's. */
#pragma once

#include <stdint.h>

#include "base/compiler.h"

/* Adds an audit hook that records what this process reads. `standard` and `ours` are the folders of Python's
 * modules and of the layer's. Returns 0 if that fails. */
TG_EXPORT int tg_job_inputs_watch(const char *standard, const char *ours, int write_flags);
/* Says that a process of the attempt begins. The watch says so itself, but not in a standby. */
TG_EXPORT void tg_job_inputs_begin(void);
/* Returns whether this attempt gets the content that earlier ones read. */
TG_EXPORT int tg_job_inputs_supplies(void);
/* Returns the bytes that a reader of `path` should get in place of the disk's, or None. `runs` is 1 for the
 * reader that is about to run them. */
TG_EXPORT void *tg_job_inputs_kept(void *path, int runs);
/* Returns the paths of the code that is gone from the disk, from 0, and NULL past the last. */
TG_EXPORT const char *tg_job_inputs_missing(int index);
/* Makes a built-in function like `original`, which is open(). It calls `supplier` instead for a file that we
 * have other bytes for. */
TG_EXPORT void *tg_job_inputs_make_open(void *original, void *supplier, const char *documentation,
                                        void *module);
