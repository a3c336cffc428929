/* The job's end of channel/standby.h, for python/trainguard/standby/. Call the rest only after a successful
 * open. Returned text belongs to this module. */
#pragma once

#include "job/job.h"

/* Call this before the process has changed anything. `own_count` is how many arguments its script has. */
TG_EXPORT int tg_job_standby_open(const char *name, int own_count);
TG_EXPORT int tg_job_standby_has_stepped(void);

/* These are for a Python that an attempt has started. */

/* Returns only if no standby takes this process's work over. */
TG_EXPORT void tg_job_standby_hand_over(void);
/* Record the imports, each a line with its '\n'. The second returns 0 when there is no room for it. */
TG_EXPORT void tg_job_standby_begin_recipe(const char *script);
TG_EXPORT int tg_job_standby_record(const char *line);
/* Returns the standby for which this process is the proxy, or else the process itself. */
TG_EXPORT int64_t tg_job_standby_behind(int64_t pid);

/* These are for a standby. */

/* Returns whether it is not direct. It must then fork, and both processes call the second function with what
 * the fork gave them. That returns only in the child. */
TG_EXPORT int tg_job_standby_take_place(void);
TG_EXPORT void tg_job_standby_split(int64_t child);
/* Returns the lines that are not known to be unsafe. */
TG_EXPORT const char *tg_job_standby_recipe(void);
/* The import on this line, from 1, cannot be preloaded. With 0, the process is about to start cold. */
TG_EXPORT void tg_job_standby_refuse(int line, int went_cold);
/* Waits, for half a second at most if it is direct, and returns whether it is asked to take over. */
TG_EXPORT int tg_job_standby_await(int preloaded);
/* These return the arguments that follow the script's name and the variables to set, each list up to a NULL.
 * A direct standby has only the arguments to add to its own. */
TG_EXPORT const char *tg_job_standby_argument(int index);
TG_EXPORT const char *tg_job_standby_variable(int index);
/* Takes over from the Python that has asked, or else exits. */
TG_EXPORT void tg_job_standby_accept(void);
