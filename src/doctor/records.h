/* What the machine has recorded against its own hardware. A record from before the test is a warning: the
 * part may have been changed since, or the cause removed. */
#pragma once

#include "doctor/exam.h"
#include "os/health.h"
#include "rules/matcher.h"

/* Judges the RAM by the counts of ECC errors before and after a test. Pure. */
void tg_records_judge_ecc(const tg_exam *exam, const tg_memory_errors *before, const tg_memory_errors *after);
/* Whether the rules take a line of the system's log for a fault of that part. */
bool tg_records_line_blames(tg_matcher *matcher, const char *line, tg_part part);
void tg_records_check_log(const tg_exam *exam, tg_part part);
