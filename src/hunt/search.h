/* Finds the checkpoints that a hunt's trials could write over. */
#pragma once

#include "base/array.h"
#include "os/file.h"

typedef struct {
    char *path;
    tg_file_info info;
    bool named; /* by a pattern */
} tg_found_file;

/* Newest first. It owns the files and their paths. */
typedef TG_ARRAY(tg_found_file) tg_search;

/* All that `patterns` name, as --checkpoint does, and the files that are named as checkpoints are in the
 * working folder and in those of `paths`. Leaves out `skipped`, a folder from the root. False when memory has
 * run out; free it either way. */
bool tg_search_run(tg_search *search, char *const *patterns, char *const *paths, const char *skipped);
void tg_search_free(tg_search *search);
