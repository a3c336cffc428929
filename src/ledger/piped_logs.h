/* A piped log gets a trainer's output through another program, as with `| tee train.log`. A restart empties
 * it, and it cannot be rewound while that program writes at a position of its own. So it is joined
 * afterwards:
 *
 *   while it trains   The job notes which files its output reaches (job/piped_logs.c): PIPED.
 *   before a restart  Each is copied beside the ledger. That copy is its earlier part, and no set holds it.
 *   after the attempt The earlier part goes back in front, if the log has gone on from it. Otherwise it
 *                     goes to the attempt's kept files.
 *
 * A join is one rename, and leaves the earlier part whole at the log's start, so it can be done again. */
#pragma once

#include "base/text.h"
#include "ledger/ledger.h"

enum { TG_PIPED_START = 48 };

/* Digests the log's first few bytes, by which we later know that nobody has emptied it since. Returns false
 * if it has none yet. `out` has TG_PIPED_START bytes. */
bool tg_piped_logs_digest_start(char *out, const char *path);

/* In these, `files` is the ledger's folder. */

/* Copies each log for which there is room. */
void tg_piped_logs_secure(const tg_ledger *ledger, const char *files);
bool tg_piped_logs_is_secured(const char *files, const char *path);
/* Call it when no attempt runs. It adds a line to `notices` for each part that it cannot put back. */
void tg_piped_logs_join(const tg_ledger *ledger, const char *files, const char *own_folder, bool has_finished,
                        tg_text *notices);
