/* The job's side of checking a resume, for python/trainguard/_steps/probe.py.
 *
 * A step leaves a record (model/step.h), which costs about 0.2 ms on cold caches. Where steps are too short
 * for that, only some do. But the steps that follow a resume point are always recorded, and so are all that a
 * resumed attempt makes for the second time: so whatever the first time recorded is compared.
 *
 * A probe goes into the journal, and tells whether the job loaded its checkpoint at all. One follows a
 * process's first step, and the first step after each save. */
#pragma once

#include "job/job.h"

/* Returns a digest of a sample of some memory. `spans` has an address and a size for each of `count`
 * blocks. */
TG_EXPORT uint64_t tg_job_sample(const uint64_t *spans, int count);
/* `record` is a tg_step, at any alignment. This may wait for the supervisor's verdict. */
TG_EXPORT void tg_job_record_step(const void *record);
/* Sends a probe, after the step's record. `counters` is `size` bytes of text, as in tg_probe. */
TG_EXPORT void tg_job_probe(const char *counters, size_t size, int64_t optimizer_count, int64_t batch_size);

/* The rest are for the library's other files. */

/* Asks for a probe after the next step, as a process attaches. */
void tg_job_want_probe(void);
/* Counts a save that has been committed, and asks for a probe after it. */
void tg_job_count_save(void);
/* Has the next few steps recorded, since a snapshot is being taken. */
void tg_job_want_records(void);
/* Returns whether the step under way will be recorded. */
bool tg_job_will_record(void);
/* Call once the step has been counted. Returns whether to record it. */
bool tg_job_begin_record(void);
/* Returns whether the step that was counted last wants a probe too. */
bool tg_job_probe_is_due(void);
/* Returns whether that step is among the first few after a resume point. */
bool tg_job_follows_resume_point(void);
