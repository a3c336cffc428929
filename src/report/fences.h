/* The machine's fences, as `fence`, `status` and `doctor` show them. */
#pragma once

#include <jansson.h>

#include "model/past.h"

/* Two lines for each fence of this machine, and none without one. Returns how many fences there are. */
int tg_report_fences(tg_text *text, double now);
/* An array, which the caller owns. */
json_t *tg_report_fences_json(void);
/* An array of the numbers, which the caller owns. */
json_t *tg_report_cpus_json(const tg_cpus *cpus);
