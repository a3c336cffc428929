#include "base/secrets.h"

#include <stdlib.h>
#include <string.h>

#include "base/secret_search.h"
#include "base/secret_values.h"
#include "base/words.h"

enum { SHORTEST_CUT = 8 };

static tg_span whole(const char *text) {
    return (tg_span){text, text + strlen(text)};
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

static void learn_all(tg_secret_search search) {
    while (tg_secret_search_next(&search))
        tg_secret_values_learn(search.found);
}

void tg_secrets_learn_variable(const char *name, const char *value) {
    if (tg_secrecy_covers(tg_secrecy_of_name(whole(name)), whole(value)))
        tg_secret_values_learn(whole(value));
    learn_all((tg_secret_search){.text = whole(value), .kind = TG_SEARCH_PRINTED});
}

void tg_secrets_learn_command(char *const *command) {
    size_t size;
    char *joined = join(command, &size);
    if (joined)
        learn_all((tg_secret_search){.text = {joined, joined + size}, .kind = TG_SEARCH_COMMAND});
    free(joined);
}

/* A password can be a word, as in POSTGRES_PASSWORD=postgres. A command or a PATH that has that word must
 * stay whole, or the run could not be resumed. */
static tg_span find_known(tg_span text, bool words_too) {
    for (bool is_cut;; text.start++) {
        tg_span found = tg_secret_values_find(text, &is_cut);
        if (found.start == text.end || ((!is_cut || (words_too && found.end - found.start >= SHORTEST_CUT)) &&
                                        (words_too || tg_secrecy_covers(TG_SECRET_IF_ODD, found))))
            return found;
        text.start = found.start;
    }
}

bool tg_secrets_is_secret(const char *name, const char *value) {
    return tg_secrecy_covers(tg_secrecy_of_name(whole(name)), whole(value)) ||
           *find_known(whole(value), false).start ||
           tg_secret_search_next(&(tg_secret_search){.text = whole(value), .kind = TG_SEARCH_PRINTED});
}

bool tg_secrets_in_text(const char *text, size_t size) {
    tg_span all = {text, text + size};
    return find_known(all, false).start < all.end ||
           tg_secret_search_next(&(tg_secret_search){.text = all, .kind = TG_SEARCH_SOURCE});
}

/* The text with its secrets masked, for the caller to free. `*size` is its size, before and after. */
static char *mask_all(const char *text, size_t *size, tg_search_kind kind, bool *found) {
    size_t capacity = strlen(TG_SECRET_MASK) * *size + 1;
    char *buffer = malloc(capacity);
    if (!buffer)
        return NULL;
    tg_text masked = tg_text_over(buffer, capacity);
    tg_span rest = {text, text + *size}, none = {rest.end, rest.end};
    tg_secret_search search = {.text = rest, .kind = kind};
    tg_span named = {text, text}, known = named;
    /* The two kinds of find may overlap, and then get one mask. */
    for (*found = false;; *found = true) {
        while (named.end <= rest.start && named.start < rest.end)
            named = tg_secret_search_next(&search) ? search.found : none;
        if (known.end <= rest.start)
            known = find_known(rest, kind == TG_SEARCH_PRINTED);
        tg_span next = named.start <= known.start ? named : known;
        if (next.start > rest.start)
            tg_text_add_bytes(&masked, rest.start, (size_t)(next.start - rest.start));
        if (next.start == rest.end)
            break;
        if (next.start >= rest.start)
            tg_text_add(&masked, TG_SECRET_MASK);
        rest.start = next.end;
    }
    *size = masked.length;
    return buffer;
}

bool tg_secrets_mask(char ***masked, char *const *command, bool *found) {
    size_t size;
    char *joined = join(command, &size),
         *words = joined ? mask_all(joined, &size, TG_SEARCH_COMMAND, found) : NULL;
    bool ok = words != NULL;
    for (size_t at = 1; ok && at < size; at += strlen(words + at) + 1)
        ok = tg_words_add(masked, "%s", words + at);
    free(words);
    free(joined);
    return ok;
}

/* Each mask in `pattern` stands for anything. */
static bool fits(const char *pattern, const char *word) {
    const char *after_mask = NULL, *retry = NULL;
    while (*pattern || *word) {
        if (tg_text_starts_with(pattern, TG_SECRET_MASK)) {
            after_mask = pattern += strlen(TG_SECRET_MASK);
            retry = word;
        } else if (*word && *pattern == *word) {
            pattern++;
            word++;
        } else if (retry && *retry) {
            pattern = after_mask;
            word = ++retry;
        } else {
            return false;
        }
    }
    return true;
}

bool tg_secrets_mask_alike(char ***stored, char *const *masked) {
    char **again = NULL, **alike = NULL;
    bool found, ok = !*stored || tg_secrets_mask(&again, *stored, &found);
    for (char **word = again; ok && word && *word; word++, masked += *masked != NULL)
        ok = tg_words_add(&alike, "%s", *masked && fits(*word, *masked) ? *masked : *word);
    tg_words_free(&again);
    tg_words_free(ok ? stored : &alike);
    if (ok)
        *stored = alike;
    return ok;
}

char *tg_secrets_mask_text(const char *text) {
    size_t size = strlen(text);
    bool found;
    return mask_all(text, &size, TG_SEARCH_PRINTED, &found);
}

void tg_secrets_hide(char *text, size_t capacity) {
    char *masked = tg_secrets_mask_text(text);
    tg_text_format(text, capacity, "%s", masked ? masked : "");
    free(masked);
}
