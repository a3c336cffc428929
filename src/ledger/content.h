/* What the ledger's other files need to know of a file's content, and the ways to put content in place. */
#pragma once

#include "os/file.h"

/* A file up to this size is copied where a larger one is linked. */
enum { TG_SMALL_FILE = 1 << 20 };

/* Whether its first block has no control characters but a terminal's. An empty file is text. */
bool tg_content_is_text(const char *path);
/* Whether its name is that of something for people to look at, which is seldom a checkpoint. */
bool tg_content_is_a_report(const char *path);
/* Whether it starts as an archive or a compressed stream does, which cannot be cut and then added to. */
bool tg_content_is_packed(const char *path);
/* For how many bytes from their start two files agree. */
uint64_t tg_content_common_length(const char *one, const char *other);
/* Writes `length` bytes of `from`, starting at `offset`, to `at` in an open file. */
bool tg_content_copy_range(const char *from, uint64_t offset, uint64_t length, tg_file to, uint64_t at,
                           tg_error *error);
/* Replaces `path` in one step, making its folders: by a link to `source` if `may_link`, else by a copy. */
bool tg_content_place(const char *source, const char *path, bool may_link, tg_error *error);
/* Gives `path` a new inode, empty or with its content, so that a write into it harms no other name. */
bool tg_content_detach(const char *path, bool keeps_content);

/* lines.c. A piece of a file. */
typedef struct {
    const char *path;
    uint64_t start, end;
} tg_piece;

/* How a line of a repeated top is known for one that the log has already. */
typedef struct {
    uint64_t alike_before; /* up to this offset of the log, a line may differ in its numbers */
    int least_digits;      /* if it has so many: a time, and not a small count that tells attempts apart */
    /* We do not know where the top ended. So only the first lines can be repeats, and only with a number in
     * them: the same plain words may well be meant again. */
    bool only_leading;
} tg_likeness;

/* The lines of `added` that `log` lacks, for the caller to free, and their size. Of a long log only the first
 * and last 4 MiB are looked at. NULL if `added` is over that size, or cannot be read. */
char *tg_lines_new(tg_piece added, tg_piece log, tg_likeness likeness, size_t *size);
