/* Reads a job's output, in pieces of any size, into evidence. Memory is fixed (under 1 MB and the patterns
 * compiled) and time is linear, whatever the bytes. The result does not depend on where the pieces are cut.
 * A reader belongs to one thread. */
#pragma once

#include <stddef.h>

#include "model/evidence.h"

typedef struct tg_reader tg_reader;

/* NULL when memory ran out. */
tg_reader *tg_reader_new(void);
/* Numbers the first line `line` instead of 1, for the tail of a longer log. Call it before feeding. */
void tg_reader_start_at(tg_reader *reader, int64_t line);
void tg_reader_feed(tg_reader *reader, const void *bytes, size_t size);
/* Ends the last line. The evidence belongs to the reader. */
const tg_evidence *tg_reader_finish(tg_reader *reader);
/* Accepts NULL. */
void tg_reader_free(tg_reader *reader);
