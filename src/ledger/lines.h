/* Tells the lines that a repeated top has added to a log, such as a heading, from those that are news. */
#pragma once

#include "os/file.h"

typedef struct {
    const char *path;
    uint64_t start, end;
} tg_piece;

/* A likeness says how a line of a repeated top is known for one that the log has already. */
typedef struct {
    uint64_t alike_before; /* up to this offset of the log, a line may differ in its numbers */
    int least_digits;      /* if it has so many: a time, and not a small count that tells attempts apart */
    /* We do not know where the top ended. So only the first lines can be repeats, and only with a number in
     * them: the same plain words may well be meant again. */
    bool only_leading;
} tg_likeness;

/* Returns the lines of `added` that `log` lacks, for the caller to free, and their size. Of a long log only
 * the first and last 4 MiB are looked at. Returns NULL if `added` is over that size, or cannot be read. */
char *tg_lines_new(tg_piece added, tg_piece log, tg_likeness likeness, size_t *size);
