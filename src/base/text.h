/* Text in a buffer that the caller owns: it never overflows, never allocates, and always ends in NUL. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "os/compiler.h"

typedef struct {
    char *data;
    size_t capacity, length;
    bool cut; /* something did not fit */
} tg_text;

/* Both take an array, not a pointer. TG_FORMAT is false when the result was cut. */
#define TG_TEXT(array) tg_text_over(array, sizeof(array))
#define TG_FORMAT(array, ...) tg_text_format(array, sizeof(array), __VA_ARGS__)

tg_text tg_text_over(char *buffer, size_t capacity);
bool tg_text_format(char *buffer, size_t capacity, const char *format, ...) TG_PRINTF(3, 4);
void tg_text_add(tg_text *text, const char *format, ...) TG_PRINTF(2, 3);
void tg_text_add_list(tg_text *text, const char *format, va_list arguments) TG_PRINTF(2, 0);
/* Safe in a signal handler. */
void tg_text_add_bytes(tg_text *text, const char *bytes, size_t size);
/* Adds a job's bytes so that they stay text in a terminal or in JSON: colour codes go, and broken UTF-8 and
 * control characters other than newline and tab become '?'. */
void tg_text_add_clean(tg_text *text, const char *bytes, size_t size);

/* Turns each newline into a blank. */
void tg_text_join_lines(char *text);
bool tg_text_starts_with(const char *text, const char *start);
bool tg_text_ends_with(const char *text, const char *end);

/* Figures as people read them, returned by value: printf("%s", tg_text_count(4210).text). */
typedef struct {
    char text[32];
} tg_figure;

tg_figure tg_text_count(int64_t count);     /* 4,210 */
tg_figure tg_text_duration(double seconds); /* 0.4 s, 11 s, 3 min, 2 h 5 min */
tg_figure tg_text_size(uint64_t bytes);     /* 512 B, 3.2 MB */

/* FNV-1a, for fingerprints. Start from TG_HASH_START, or go on from an earlier result. */
#define TG_HASH_START UINT64_C(14695981039346656037)
uint64_t tg_text_hash(uint64_t hash, const void *bytes, size_t size);
