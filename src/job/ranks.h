/* A rank, and a launcher of ranks, tell the supervisor of themselves. Before a successful attach, all do
 * nothing. */
#pragma once

#include "job/job.h"

/* Return this process's rank and the number of ranks: 0 and 1 in a job without ranks. */
TG_EXPORT int tg_job_rank(void);
TG_EXPORT int tg_job_ranks(void);
/* Sets both, for a framework that knows them before its ranks have joined a process group. */
TG_EXPORT void tg_job_set_rank(int rank, int ranks);
/* Returns whether supervisors on several machines share this run's folder. */
TG_EXPORT int tg_job_shares_run(void);
/* Fills in the rank from the environment, or from `parent`, which is NULL unless this process is a fork. */
void tg_job_find_rank(tg_progress *initial, const tg_progress *parent);
/* This process is joining a process group. For a negative number, the environment is asked. */
TG_EXPORT void tg_job_join(int rank, int world_size);
/* This process launches ranks, so a RANK in its environment is its machine's number. */
TG_EXPORT void tg_job_become_launcher(void);
/* A launcher has found that one of its processes ended with this `returncode` of Python's. The local rank is
 * -1 if unknown. With `wait`, returns once the supervisor has noted which others are still alive. */
TG_EXPORT void tg_job_rank_ended(int64_t pid, int local_rank, int64_t code, int wait);

/* The thread that reads the flight recorder calls these two. The first blocks until the supervisor has a new
 * question, and returns whether that asks for details. The texts of an answer may be empty. */
TG_EXPORT int tg_job_recorder_await(void);
TG_EXPORT void tg_job_recorder_answer(int pending, int64_t number, const char *operation, const char *group,
                                      const char *sizes);
