#include "hunt/command.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/secrets.h"
#include "base/words.h"
#include "os/file.h"

static const char mark[] = "{run}";

static bool add_setting(tg_variant *variant, const char *word, tg_error *error) {
    char name[256];
    int length = (int)strcspn(word, "=");
    TG_FORMAT(name, "%.*s", length, word);
    bool is_variable = word[length] && length && !isdigit((unsigned char)word[0]);
    for (const char *at = name; *at; at++)
        is_variable &= isalnum((unsigned char)*at) || *at == '_';
    if (is_variable && tg_secrets_is_secret(name, word + length + 1))
        return tg_fail(error, TG_ERROR_OTHER, "variants are stored, and %s may hold a password or a token",
                       name);
    tg_offer remedy;
    if (!is_variable && !tg_offer_parse(&remedy, word))
        return tg_fail(error, TG_ERROR_OTHER, "'%s' is neither NAME=VALUE nor a remedy", word);
    return tg_words_add(is_variable ? &variant->variables : &variant->remedies, "%s", word) ||
           tg_fail_no_memory(error);
}

bool tg_hunt_add_variant(tg_hunt *hunt, const char *line, tg_error *error) {
    if (hunt->variant_count == TG_HUNT_VARIANTS)
        return tg_fail(error, TG_ERROR_OTHER, "a hunt has %d variants at most", TG_HUNT_VARIANTS - 1);
    tg_variant *variant = &hunt->variants[hunt->variant_count];
    tg_text name = TG_TEXT(variant->name);
    char **words = NULL;
    bool ok = tg_words_split(&words, line, error) &&
              (words || tg_fail(error, TG_ERROR_OTHER, "it is empty; the baseline runs without being named"));
    for (char **word = words; ok && word && *word; word++) {
        ok = add_setting(variant, *word, error);
        tg_text_add(&name, "%s", word == words ? "" : " ");
        tg_text_add_clean(&name, *word, strlen(*word));
    }
    tg_words_free(&words);
    if (ok && name.cut)
        return tg_fail(error, TG_ERROR_OTHER, "it has over %d bytes", (int)sizeof variant->name - 1);
    for (int i = 1; ok && i < hunt->variant_count; i++)
        if (strcmp(hunt->variants[i].name, variant->name) == 0)
            return tg_fail(error, TG_ERROR_OTHER, "%s is given twice", variant->name);
    hunt->variant_count += ok;
    return ok;
}

static void expand(tg_text *text, const char *word, int number) {
    for (const char *at; (at = strstr(word, mark)); word = at + strlen(mark))
        tg_text_add(text, "%.*s%d", (int)(at - word), word, number);
    tg_text_add(text, "%s", word);
}

bool tg_hunt_expand(char ***expanded, char *const *words, int number) {
    bool ok = true;
    for (; ok && words && *words; words++) {
        size_t capacity = 2 * strlen(*words) + 1; /* an int has at most twice the mark's length */
        char *word = malloc(capacity);
        if (word) {
            tg_text text = tg_text_over(word, capacity);
            expand(&text, *words, number);
        }
        ok = word && tg_words_add(expanded, "%s", word);
        free(word);
    }
    return ok;
}

bool tg_hunt_split_paths(char ***paths, char *const *command) {
    static const char separators[] = " \t\r\n=,;'\"<>()";
    bool ok = true;
    for (; ok && command && *command; command++) {
        /* It may be one path with blanks in it, or a script. */
        if (strpbrk(*command, separators) && strlen(*command) < TG_PATH_MAX)
            ok = tg_words_add(paths, "%s", *command);
        for (const char *at = *command; ok && *(at += strspn(at, separators)); at += strcspn(at, separators))
            ok = tg_words_add(paths, "%.*s", (int)strcspn(at, separators), at);
    }
    return ok;
}

/* `path` up to the end of its first part with a mark, expanded. False if it has none. */
static bool own_stem(char *out, const char *path, int number) {
    char stem[TG_PATH_MAX];
    const char *at = strstr(path, mark);
    tg_text text = tg_text_over(out, TG_PATH_MAX);
    if (at && TG_FORMAT(stem, "%.*s", (int)((size_t)(at - path) + strcspn(at, "/\\")), path))
        expand(&text, stem, number);
    return text.length > 0;
}

/* By the name alone, and by its start: name=exp{run} leads to runs/detect/exp3, and sync{run} to sync3_. */
bool tg_hunt_is_own_path(char *const *paths, int number, const char *path) {
    for (char stem[TG_PATH_MAX]; paths && *paths; paths++) {
        const char *name = own_stem(stem, *paths, number) ? tg_path_name(stem) : NULL;
        for (const char *at = path; name && (at = strstr(at, name)); at++)
            if ((at == path || strchr("/\\", at[-1])) && !isdigit((unsigned char)at[strlen(name)]))
                return true;
    }
    return false;
}

bool tg_hunt_is_taken(char *const *paths, int number) {
    for (char stem[TG_PATH_MAX]; paths && *paths; paths++)
        if (own_stem(stem, *paths, number) && tg_file_exists(stem))
            return true;
    return false;
}
