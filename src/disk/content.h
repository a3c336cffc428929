/* Looks at a file's content, and puts content in a file's place. The in-job library links this too. */
#pragma once

#include "os/file.h"

/* A file up to this size is copied where a larger one is linked. */
enum { TG_SMALL_FILE = 1 << 20 };

/* Returns whether the file's first block has no control characters but a terminal's. An empty file
 * is text. */
bool tg_content_is_text(const char *path);
/* Returns whether the name is that of a file for people to look at, which is seldom a checkpoint. */
bool tg_content_is_a_report(const char *path);
/* Returns whether the file starts as an archive or a compressed stream, which cannot be cut and added to. */
bool tg_content_is_packed(const char *path);
/* Returns for how many bytes from their start two files agree. */
uint64_t tg_content_common_length(const char *one, const char *other);
/* Writes `length` bytes of `from`, starting at `offset`, to `at` in an open file. */
bool tg_content_copy_range(const char *from, uint64_t offset, uint64_t length, tg_file to, uint64_t at,
                           tg_error *error);
/* Replaces `path` in one step, making its folders. It becomes a link to `source` if `may_link` allows, or
 * else a copy, or an empty file if `source` is NULL. `source` may be `path`, to give that an inode of its
 * own. */
bool tg_content_place(const char *source, const char *path, bool may_link, tg_error *error);
/* Replaces the first `replaced` bytes of `path`, in one step, by the first `length` bytes of `source` and
 * then `joint`. `source` may be `path`. */
bool tg_content_replace_start(const char *path, uint64_t replaced, const char *source, uint64_t length,
                              const char *joint);
/* Makes `path` the first `length` bytes of `source` followed by `tail`, in place, since the job may have it
 * open. Its first `intact` bytes are right already. */
bool tg_content_rewrite(const char *path, uint64_t intact, const char *source, uint64_t length,
                        const char *tail, size_t tail_size, tg_error *error);
