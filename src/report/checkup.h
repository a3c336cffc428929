/* The doctor's results, as a table and as JSON. */
#pragma once

#include <jansson.h>

#include "base/text.h"
#include "doctor/doctor.h"

/* A row, under a heading unless the check `before` it, which may be NULL, has one that serves. */
void tg_report_check(tg_text *text, const tg_check *check, const tg_check *before);
/* The worst of its checks. It is a note only if nothing was tested, and no pass if it was cut short. */
tg_check_result tg_report_checkup_result(const tg_checkup *checkup, bool interrupted);
void tg_report_checkup_summary(tg_text *text, const tg_checkup *checkup, tg_check_result result,
                               double seconds);
/* Returns the checkup as `doctor --json` prints it. The caller releases it. */
json_t *tg_report_checkup_json(const tg_checkup *checkup, tg_check_result result, double seconds);
