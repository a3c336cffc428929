/* Finds the secrets in a text: by their shape (a token, a private key, a login in a URL, a webhook), or by
 * the name before them. It allocates nothing, and its time is linear in the text's size. */
#pragma once

#include "base/secret_names.h"

typedef enum {
    TG_SEARCH_PRINTED, /* what a program printed, or a variable's value */
    TG_SEARCH_COMMAND, /* a command's words, with a NUL before and after each */
    TG_SEARCH_SOURCE,  /* code or configuration, where a name may also be given another name's value */
} tg_search_kind;

typedef struct {
    tg_span text;
    tg_search_kind kind;
    tg_span found; /* starts zeroed */
} tg_secret_search;

/* Moves `found` on to the next secret. False when there is none. */
bool tg_secret_search_next(tg_secret_search *search);
