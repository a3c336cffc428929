/* Lists of words, such as a command line: an array that ends with NULL and owns its text. NULL is the empty
 * list. Whatever adds to one returns false when memory has run out. */
#pragma once

#include "base/error.h"
#include "base/text.h"

size_t tg_words_count(char *const *words);
bool tg_words_add(char ***words, const char *format, ...) TG_PRINTF(2, 3);
bool tg_words_has(char *const *words, const char *word);
void tg_words_free(char ***words);
/* Adds the words of `line`, split at blanks outside quotes. Nothing is expanded, and a backslash is special
 * only before a quote or a blank, so that Windows paths need no doubling. */
bool tg_words_split(char ***words, const char *line, tg_error *error);
