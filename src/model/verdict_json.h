/* A verdict as `explain --json` prints it and the journal stores it:
 *   {"cause": CAUSE, "confidence": "certain|likely|possible",
 *    "evidence": [{"line": N|null, "text": TEXT, "meaning": TEXT}],
 *    "alternatives": [{"cause": CAUSE, "experiment": TEXT}], "next_steps": [TEXT]}
 * with "rank" and "urgent_step" where there are any. */
#pragma once

#include <jansson.h>

#include "model/verdict.h"

/* The caller owns the result, which is NULL when memory ran out. */
json_t *tg_verdict_to_json(const tg_verdict *verdict);
/* False when `json` is no verdict. A cause from a later release reads as unknown; text is cleaned, and what
 * does not fit is left out. */
bool tg_verdict_from_json(const json_t *json, tg_verdict *verdict);
