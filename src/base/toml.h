/* The part of TOML that a flat file of settings needs (docs/reference/commands.md): `key = value` lines,
 * comments, text in quotes, numbers, true and false, and lists of those. Pure. */
#pragma once

#include <stddef.h>

#include "base/error.h"

enum { TG_TOML_LARGEST = 64 << 10, TG_TOML_LONGEST_VALUE = 8000, TG_TOML_LONGEST_LIST = 64 };

typedef struct {
    char key[64];
    int line; /* from 1 */
    bool is_list;
    char **values; /* base/words.h, as a command line would spell them; the reader owns them */
} tg_toml_entry;

typedef bool tg_toml_visit(void *context, const tg_toml_entry *entry, tg_error *error);

/* Visits each entry until that fails. `bytes` has a NUL after its `size`. After a failure, `*line` is the one
 * at fault. */
bool tg_toml_read(const char *bytes, size_t size, tg_toml_visit *visit, void *context, int *line,
                  tg_error *error);
