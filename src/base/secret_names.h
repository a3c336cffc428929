/* Whether a value is a secret, going by its name and its looks. A name counts in any spelling: --api-key,
 * API_KEY, wandb.apiKey. The less that a name says, the more the value must look like a secret. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Part of a longer text, so it need not end in NUL. */
typedef struct {
    const char *start, *end;
} tg_span;

typedef enum {
    TG_SECRET_NEVER,
    TG_SECRET_IF_RANDOM, /* `key`: most keys belong to dictionaries */
    TG_SECRET_IF_ODD,    /* `token`: unless it is a word or a number */
    TG_SECRET_ALWAYS,    /* `password`: unless it is a switch, a file or a placeholder */
} tg_secrecy;

tg_secrecy tg_secrecy_of_name(tg_span name);
bool tg_secrecy_covers(tg_secrecy secrecy, tg_span value);

/* Whether `word`, in any case, is in `list`, which has a blank before and after each of its words. */
bool tg_span_is_among(tg_span word, const char *list);
bool tg_span_starts_with(tg_span span, const char *start);
/* Where `part` first is in `span`, or NULL. */
const char *tg_span_find(tg_span span, const char *part);
/* Where the first byte is that is neither a letter, a digit nor among `others`. */
const char *tg_span_skip_word(tg_span span, const char *others);
