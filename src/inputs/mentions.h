/* Which variables a text may read. We go by its words, so that one way serves Python, shell scripts and
 * ${oc.env:NAME} alike, and the job's own os.environ stays untouched. Pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t *words; /* a set of hashes */
    size_t capacity;
} tg_mentions;

typedef enum {
    TG_MENTION_NONE,
    TG_MENTION_LOOSE, /* the text deals with variables, and has the name in small letters or its prefix */
    TG_MENTION_EXACT,
} tg_mention;

/* False when memory has run out. Else the caller frees `words`. */
bool tg_mentions_scan(tg_mentions *mentions, const char *text);
tg_mention tg_mentions_find(const tg_mentions *mentions, const char *name);
