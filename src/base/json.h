/* Our values as JSON. The caller owns each result, which is NULL when memory has run out. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

/* JSON holds only whole UTF-8, so these clean their text as tg_text_add_clean does. */
json_t *tg_json_text(const char *text);
json_t *tg_json_text_or_null(const char *text);
json_t *tg_json_words(char *const *words);
json_t *tg_json_hex(uint64_t number);
/* Null for a number below `least`: a step from 0, say, or an attempt from 1. */
json_t *tg_json_from(int64_t number, int64_t least);
/* Encodes `value` as one line with its newline, and puts a NUL after its `*size` bytes. `flags` adds to
 * Jansson's flags. */
char *tg_json_line(const json_t *value, size_t flags, size_t *size);

/* Borrows a string's text. Any other value, and NULL, gives "". */
const char *tg_json_string(const json_t *value);
const char *tg_json_member(const json_t *object, const char *name);
/* Refuses an object of the file `path` whose "version" is above `known`. */
bool tg_json_check_version(const json_t *object, int known, const char *path, tg_error *error);
