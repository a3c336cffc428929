#include "base/secrets.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/words.h"

/* `--pad-token` and `--sort-key` are no secrets, and their values are short words. */
enum { SHORTEST_TOKEN = 16 };

static bool looks_random(const char *value, size_t length) {
    for (size_t at = 0, unbroken = 0; at < length; at++)
        if ((unbroken = isalnum((unsigned char)value[at]) ? unbroken + 1 : 0) == SHORTEST_TOKEN)
            return true;
    return false;
}

static bool is_secret(const char *name, size_t name_length, const char *value, size_t value_length) {
    static const char *const always[] = {"password",    "passwd",    "dbpass",     "secret",   "apikey",
                                         "accesskey",   "secretkey", "hftoken",    "hubtoken", "authtoken",
                                         "accesstoken", "apitoken",  "credentials"};
    char letters[128] = "";
    for (size_t at = 0, used = 0; at < name_length && used + 1 < sizeof letters; at++)
        if (isalpha((unsigned char)name[at]))
            letters[used++] = (char)tolower((unsigned char)name[at]);
    for (size_t i = 0; i < TG_COUNT(always); i++)
        if (tg_text_ends_with(letters, always[i]))
            return value_length > 0;
    return (tg_text_ends_with(letters, "token") || tg_text_ends_with(letters, "key")) &&
           looks_random(value, value_length);
}

/* Where the user:password of a URL starts within the first `length` bytes, or NULL. */
static const char *find_login(const char *text, size_t length) {
    const char *login = strstr(text, "://");
    if (!login || login >= text + length)
        return NULL;
    login += strlen("://");
    size_t end = strcspn(login, "/@ ");
    return login[end] == '@' && (memchr(login, ':', end) || end >= SHORTEST_TOKEN) ? login : NULL;
}

bool tg_secrets_is_secret(const char *name, const char *value) {
    return is_secret(name, strlen(name), value, strlen(value)) || find_login(value, strlen(value));
}

/* A word may be a whole shell line, so it is read in pieces between blanks. `option` is the piece before. */
static void mask_word(tg_text *out, const char *word, const char **option, bool *found) {
    static const char blanks[] = " \t\n";
    while (*word) {
        size_t length = strcspn(word, blanks), name = strcspn(word, "=");
        size_t option_length = *option ? strcspn(*option, blanks) : 0;
        const char *secret = find_login(word, length);
        if (*option && word[0] != '-' && is_secret(*option, option_length, word, length))
            secret = word;
        else if (name < length && is_secret(word, name, word + name + 1, length - name - 1))
            secret = word + name + 1;
        tg_text_add(out, "%.*s%s", (int)(secret ? (size_t)(secret - word) : length), word,
                    secret ? "***" : "");
        *found |= secret != NULL;
        *option = word[0] == '-' && name >= length ? word : NULL;
        size_t gap = strspn(word + length, blanks);
        tg_text_add_bytes(out, word + length, gap);
        word += length + gap;
    }
}

bool tg_secrets_mask(char ***masked, char *const *command, bool *found) {
    const char *option = NULL;
    bool ok = true;
    for (*found = false; ok && *command; command++) {
        /* A masked piece is at least two bytes with its blank, and grows by at most two. */
        size_t size = 2 * strlen(*command) + 4;
        char *buffer = malloc(size);
        if (!buffer)
            return false;
        tg_text text = tg_text_over(buffer, size);
        mask_word(&text, *command, &option, found);
        ok = tg_words_add(masked, "%s", buffer);
        free(buffer);
    }
    return ok;
}
