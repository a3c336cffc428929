/* A verdict as people read it. Both forms are indented by two spaces, to stand under the caller's heading,
 * and each of their lines ends in a newline. */
#pragma once

#include "base/text.h"
#include "model/verdict.h"

enum { TG_REPORT_VERDICT_SIZE = 16384 }; /* holds either form */

/* Two to four lines: `cause`, `because`, and `or` when the cause is not certain. */
void tg_report_verdict_brief(tg_text *text, const tg_verdict *verdict);
/* Adds the verdict with all its evidence, the alternatives and their experiments, and the next steps. */
void tg_report_verdict_full(tg_text *text, const tg_verdict *verdict);
