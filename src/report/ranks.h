/* An attempt's ranks, for `status`. The caller owns the JSON. */
#pragma once

#include <jansson.h>

#include "model/history.h"

/* A row for each group of ranks that fare alike; nothing for a job of one process. */
void tg_report_ranks(tg_text *text, const tg_attempt *attempt);
/* Adds "rank", "world_size", "ranks" and "straggler" to an attempt's object. */
void tg_report_ranks_json(json_t *object, const tg_attempt *attempt);
