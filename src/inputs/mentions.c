#include "inputs/mentions.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* How a word is in the set: as it is, in capitals, or in capitals as the start of other names. */
typedef enum { EXACT, FOLDED, PREFIX, FORMS } form;

static bool is_in_word(char letter) {
    return isalnum((unsigned char)letter) || letter == '_';
}

static uint64_t *place_of(const tg_mentions *mentions, form how, const char *word, size_t length,
                          uint64_t *hash) {
    *hash = TG_HASH_START + how;
    for (size_t at = 0; at < length; at++) {
        char letter = (char)(how == EXACT ? word[at] : toupper((unsigned char)word[at]));
        *hash = tg_text_hash(*hash, &letter, 1);
    }
    size_t at = (size_t)(*hash % mentions->capacity);
    while (mentions->words[at] && mentions->words[at] != *hash)
        at = (at + 1) % mentions->capacity;
    return &mentions->words[at];
}

static void add(tg_mentions *mentions, form how, const char *word, size_t length) {
    uint64_t hash, *place = place_of(mentions, how, word, length, &hash);
    *place = hash;
}

static bool has(const tg_mentions *mentions, form how, const char *word, size_t length) {
    uint64_t hash;
    return *place_of(mentions, how, word, length, &hash) != 0;
}

bool tg_mentions_scan(tg_mentions *mentions, const char *text) {
    static const char *const signs[] = {"environ", "getenv", "BaseSettings", "env_prefix", "envvar"};
    bool is_loose = false;
    for (size_t i = 0; i < TG_COUNT(signs); i++)
        is_loose |= strstr(text, signs[i]) != NULL;
    size_t words = 0;
    for (const char *at = text; *at; at++)
        words += is_in_word(*at) && !is_in_word(at[1]);
    mentions->capacity = (FORMS + 1) * words + 1;
    if (!(mentions->words = calloc(mentions->capacity, sizeof *mentions->words)))
        return false;
    for (const char *word = text; *word;) {
        size_t length = 0;
        while (is_in_word(word[length]))
            length++;
        if (length)
            add(mentions, EXACT, word, length);
        if (length && is_loose)
            add(mentions, FOLDED, word, length);
        /* "EXP_" + name, f"exp_{name}" and PREFIX = "EXP" */
        bool is_quoted = length > 1 && word > text && (word[-1] == '"' || word[-1] == '\'');
        if (is_loose && is_quoted &&
            (word[length - 1] == '_' ||
             (isupper((unsigned char)word[length - 1]) && word[length] == word[-1])))
            add(mentions, PREFIX, word, length - (word[length - 1] == '_'));
        word += length ? length : 1;
    }
    return true;
}

tg_mention tg_mentions_find(const tg_mentions *mentions, const char *name) {
    if (has(mentions, EXACT, name, strlen(name)))
        return TG_MENTION_EXACT;
    bool is_loose = has(mentions, FOLDED, name, strlen(name));
    for (const char *end = name; !is_loose && (end = strchr(end, '_')); end++)
        is_loose = has(mentions, PREFIX, name, (size_t)(end - name));
    return is_loose ? TG_MENTION_LOOSE : TG_MENTION_NONE;
}
