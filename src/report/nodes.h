/* The nodes of a run on several machines, for `status`. */
#pragma once

#include <jansson.h>

#include "base/text.h"
#include "model/history.h"

/* Adds a newline and a row for each; nothing for one machine. Of many, only the first that are well are
 * shown. */
void tg_report_nodes(tg_text *text, const tg_history *history, double now);
/* An array, which is empty for one machine. The caller releases it. */
json_t *tg_report_nodes_json(const tg_history *history);
