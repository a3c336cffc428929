/* One attempt, from the start of its processes to the end of the last. */
#pragma once

#include "supervise/parts.h"

/* Adds an attempt to the history, runs it, and decides its outcome. */
tg_attempt_result tg_attempt_run(const tg_parts *parts, const tg_plan *plan, bool automatic);
