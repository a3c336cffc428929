/* Dates what a thread or a forked process writes while the training goes on.
 *
 * A save in the background holds the state of the step at which it was handed over, and a job that resumes
 * from that step or a later one does not make it again. So the ledger counts all changes of one task as made
 * at that step. A task begins when its thread starts, when its saver names a step, or else with its first
 * change. It ends when the thread comes to the next file of a series that the task has already written. */
#pragma once

#include "job/job.h"

/* Begins a task of the calling thread, whose state is of the present step. Call it as the thread starts. */
TG_EXPORT void tg_job_background_begin(void);
/* Begins a task of the calling thread, whose state is of `step`. */
void tg_job_background_begin_at(int64_t step);
/* Says that the calling thread trains, so that its changes are in the order of the steps. */
void tg_job_background_exempt(void);
/* Returns the step that a change by the calling thread counts as made at, or TG_NO_STEP if the change needs
 * no date because no mark has come between. `made` is the path that it creates or replaces, or NULL. */
int64_t tg_job_background_date(const char *made);
