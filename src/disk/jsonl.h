/* Files with one JSON object on each line, which are only ever appended to. A kill, a full disk or a power
 * cut can tear the last line or leave zeros in its place, and costs no more than that line. Not for the
 * in-job library. */
#pragma once

#include "base/json.h"

/* Takes one line that is not blank, which is NULL if it is damaged. Returning false fails the read. */
typedef bool tg_jsonl_visit(void *context, json_t *line, tg_error *error);

/* Visits the lines from `*offset` on, and moves that past them. A torn last line may yet be finished, so
 * `*offset` stays before it. Fails at a line whose "version" is above `known_version`. */
bool tg_jsonl_read(const char *path, uint64_t *offset, int known_version, tg_jsonl_visit *visit,
                   void *context, tg_error *error);
/* Adds whole lines in one write, after ending a torn one. A file that is new is private (os/owner.h). */
bool tg_jsonl_append(const char *path, const char *lines, size_t size, bool flush, tg_error *error);
