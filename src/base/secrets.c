#include "base/secrets.h"

#include <stdlib.h>
#include <string.h>

#include "base/secret_search.h"
#include "base/words.h"

static tg_span whole(const char *text) {
    return (tg_span){text, text + strlen(text)};
}

bool tg_secrets_is_secret(const char *name, const char *value) {
    return tg_secrecy_covers(tg_secrecy_of_name(whole(name)), whole(value)) ||
           tg_secret_search_next(&(tg_secret_search){.text = whole(value), .kind = TG_SEARCH_PRINTED});
}

bool tg_secrets_in_text(const char *text, size_t size) {
    return tg_secret_search_next(&(tg_secret_search){.text = {text, text + size}, .kind = TG_SEARCH_SOURCE});
}

/* The words as TG_SEARCH_COMMAND wants them, for the caller to free. */
static char *join(char *const *command, size_t *size) {
    *size = 1;
    for (char *const *word = command; *word; word++)
        *size += strlen(*word) + 1;
    char *joined = calloc(*size, 1);
    for (size_t at = 1; joined && *command; at += strlen(*command++) + 1)
        memcpy(joined + at, *command, strlen(*command) + 1);
    return joined;
}

/* The search's text with its secrets masked, for the caller to free. */
static char *mask_all(tg_secret_search search, size_t *size, bool *found) {
    size_t capacity = strlen(TG_SECRET_MASK) * (size_t)(search.text.end - search.text.start) + 1;
    char *buffer = malloc(capacity);
    if (!buffer)
        return NULL;
    tg_text masked = tg_text_over(buffer, capacity);
    const char *rest = search.text.start;
    for (; tg_secret_search_next(&search); rest = search.found.end) {
        tg_text_add_bytes(&masked, rest, (size_t)(search.found.start - rest));
        tg_text_add(&masked, TG_SECRET_MASK);
    }
    tg_text_add_bytes(&masked, rest, (size_t)(search.text.end - rest));
    *found = rest != search.text.start;
    *size = masked.length;
    return buffer;
}

bool tg_secrets_mask(char ***masked, char *const *command, bool *found) {
    size_t size;
    char *joined = join(command, &size);
    char *words =
        joined ? mask_all((tg_secret_search){.text = {joined, joined + size}, .kind = TG_SEARCH_COMMAND},
                          &size, found)
               : NULL;
    bool ok = words != NULL;
    for (size_t at = 1; ok && at < size; at += strlen(words + at) + 1)
        ok = tg_words_add(masked, "%s", words + at);
    free(words);
    free(joined);
    return ok;
}
