/* The job's end of channel/standby.h, for python/trainguard/standby/. Call the rest only after a successful
 * open. Returned text belongs to this module. */
#pragma once

#include "job/job.h"

TG_EXPORT int tg_job_standby_open(const char *name);
TG_EXPORT int tg_job_standby_has_stepped(void);

/* An attempt that started cold records its imports, each a line with its '\n'. The second returns 0 when a
 * line does not fit. */
TG_EXPORT void tg_job_standby_begin_recipe(const char *script);
TG_EXPORT int tg_job_standby_record(const char *line);

/* Returns to a standby the lines that are not known to be unsafe. */
TG_EXPORT const char *tg_job_standby_recipe(void);
/* The import on this line, from 1, cannot be preloaded; 0 blames none. */
TG_EXPORT void tg_job_standby_refuse(int line, int went_cold);
/* Waits for half a second at most, and returns whether it is to take over. */
TG_EXPORT int tg_job_standby_await(int preloaded);
/* Returns the channel's name, then the arguments to add, then NULL. */
TG_EXPORT const char *tg_job_standby_order(int index);
