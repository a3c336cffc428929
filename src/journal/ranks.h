/* An attempt's ranks, as part of a journal record. */
#pragma once

#include <jansson.h>

#include "model/ranks.h"

/* Adds nothing for a job without ranks. Without `in_full`, only how far they are, in few bytes. */
void tg_journal_write_ranks(json_t *record, const tg_ranks *ranks, bool in_full);
/* Leaves `ranks` alone if the record has none. */
void tg_journal_read_ranks(const json_t *record, tg_ranks *ranks);
