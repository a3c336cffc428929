/* What lets several ranks resume as one. */
#pragma once

#include "job/job.h"

/* 0 and 1 for a job without ranks. */
TG_EXPORT int tg_job_rank(void);
TG_EXPORT int tg_job_ranks(void);
/* For a framework that knows them before its ranks have joined a process group. */
TG_EXPORT void tg_job_set_rank(int rank, int ranks);
/* Whether supervisors on several machines share this run's folder. */
TG_EXPORT int tg_job_shares_run(void);
/* How many ranks have a part in the resume point: 1 unless each has its own. */
TG_EXPORT int tg_job_resume_ranks(void);
/* This rank's snapshot file or sidecar of the resume point; empty if it has none. */
TG_EXPORT const char *tg_job_resume_part(void);
/* After a rank's first step. Ends the attempt if another's optimizer has made some other number of steps. */
void tg_job_compare_first_steps(int64_t optimizer_count);
