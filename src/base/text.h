/* Text in a buffer that the caller owns: it never overflows, never allocates, and always ends in NUL. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/compiler.h"

typedef struct {
    char *data;
    size_t capacity, length;
    bool cut; /* something did not fit */
} tg_text;

/* These take an array, not a pointer. TG_FORMAT is false when the result was cut. */
#define TG_TEXT(array) tg_text_over(array, sizeof(array))
#define TG_FORMAT(array, ...) tg_text_format(array, sizeof(array), __VA_ARGS__)
#define TG_COPY_CLEAN(array, string) tg_text_copy_clean(array, sizeof(array), string)

/* A text with a buffer of its own, which lasts until the end of the enclosing block. */
#define TG_TEXT_OF(capacity) tg_text_over((char[capacity]){0}, capacity)
/* Adds the formatted arguments of a function whose last parameters are `format, ...`. */
#define TG_TEXT_ADD_ARGUMENTS(text, format)                                                                  \
    do {                                                                                                     \
        va_list arguments;                                                                                   \
        va_start(arguments, format);                                                                         \
        tg_text_add_list(text, format, arguments);                                                           \
        va_end(arguments);                                                                                   \
    } while (0)

tg_text tg_text_over(char *buffer, size_t capacity);
bool tg_text_format(char *buffer, size_t capacity, const char *format, ...) TG_PRINTF(3, 4);
void tg_text_add(tg_text *text, const char *format, ...) TG_PRINTF(2, 3);
void tg_text_add_list(tg_text *text, const char *format, va_list arguments) TG_PRINTF(2, 0);
/* Safe in a signal handler. */
void tg_text_add_bytes(tg_text *text, const char *bytes, size_t size);
/* Adds a job's bytes so that they stay text in a terminal or in JSON: colour codes go, and broken UTF-8 and
 * control characters other than newline and tab become '?'. */
void tg_text_add_clean(tg_text *text, const char *bytes, size_t size);

/* Fills a buffer with `string`, cleaned in that way. */
void tg_text_copy_clean(char *buffer, size_t capacity, const char *string);

/* Returns the offset at which the UTF-8 character that has the byte `at` starts. */
size_t tg_text_character_start(const char *text, size_t at);
/* Turns each newline into a blank. */
void tg_text_join_lines(char *text);
bool tg_text_starts_with(const char *text, const char *start);
bool tg_text_ends_with(const char *text, const char *end);

/* Names the values of an enum from 0 up, and returns NULL past the last. */
typedef const char *tg_names(int value);
/* The value that `names` calls `name`, or -1. */
int tg_text_find_name(const char *name, tg_names *names);

/* Returns "s", unless the count is 1. */
const char *tg_plural(int64_t count);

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
