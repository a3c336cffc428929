#include "report/scrub.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/secrets.h"
#include "base/text.h"

enum { MOST_RULES = 32, LONGEST_PATTERN = 60000 };

typedef struct {
    const char *pattern, *replacement;
} rule;

/* What stands before \K is matched, and stays. */
#define KEY_LINE(word) "-----" word " [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,30}-----"
#define QUOTE "(?:\\\\?[\"'])?"
/* As in `name: `, `environ["name"] = `, `name: str = ` and `name ...... `. */
#define IS QUOTE "\\]?\\h*+(?>:\\h*+str\\h*+=|[:=]|\\.{4,}+)\\h*+"
/* Also after the "\n" of a string's repr, and the "%2F" of a URL. */
#define WORD_START "(?<![A-Za-z0-9](?<!\\\\[nrt])(?<!%[0-9A-F]{2}))"
#define WORD_END "(?![A-Za-z0-9])"
#define FOLDER_NAME "[^\\\\/\\s\"':;,<>()`]+(?:'[A-Za-z]+)?"

/* An excerpt can begin or end in the middle of a private key. */
static const rule key_rules[] = {
    {KEY_LINE("BEGIN") "(?s:.*?)(?:" KEY_LINE("END") "|\\z)", "<private key>"},
    {"\\A(?s:.*)" KEY_LINE("END"), "<private key>"},
};

/* Without its port, an address looks just like the version of one of NVIDIA's libraries. */
static const rule identity_rules[] = {
    {"/home\\d*/\\K" FOLDER_NAME, "<user>"},
    {"(?i)[\\\\/]Users[\\\\/]+\\K" FOLDER_NAME "(?:(?: " FOLDER_NAME "){1,3}(?=[\\\\/]))?", "<user>"},
    {"(?://wandb\\.ai/(?=[\\w.-]+/)|logged in as: )\\K[\\w.-]+(?: \\([\\w.-]+\\))?", "<user>"},
    {"(?<![\\w.+-])[\\w.+-]{1,64}@(?:[A-Za-z0-9-]+\\.)+[A-Za-z]{2,}\\b(?!\\.?[\\w(])", "<user>@<host>"},
    {"(?<![\\w.])(?!127\\.|0\\.)\\d{1,3}(?:\\.\\d{1,3}){3}(?=\\]?(?:[:<]|, )\\d)|"
     "(?i:addr|host|//|@)[= ]?\\K(?!127\\.|0\\.)\\d{1,3}(?:\\.\\d{1,3}){3}\\b",
     "<address>"},
};

/* Accounts and machines are often given these names, and logs use them as words. */
static const char ordinary_words[] =
    " ada adam admin administrator app build client cloud cluster colab compute conda container cpu cuda "
    "data debian default desktop dev docker gpu guest home host job kaggle lab laptop linux local localhost "
    "login machine main mark master max mean min model nobody node nvidia owner python pytorch rank ray root "
    "run runner sam server service step system test torch train trainer training ubuntu user will windows "
    "work worker workspace ";

struct tg_scrubber {
    int count;
    struct {
        pcre2_code *code;
        const char *replacement;
    } rules[MOST_RULES];
    pcre2_match_data *match;
    char *results[2]; /* each rule reads one, and writes the other */
    size_t sizes[2];
    char *masked;
    char pattern[LONGEST_PATTERN];
};

static bool add_rule(tg_scrubber *scrubber, const char *pattern, const char *replacement) {
    int code;
    PCRE2_SIZE offset;
    pcre2_code *compiled = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, 0, &code, &offset, NULL);
    if (!compiled)
        return false;
    pcre2_jit_compile(compiled, PCRE2_JIT_COMPLETE); /* where there is no JIT, it stays interpreted */
    scrubber->rules[scrubber->count].code = compiled;
    scrubber->rules[scrubber->count++].replacement = replacement;
    return true;
}

static bool add_rules(tg_scrubber *scrubber, const rule *rules, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!add_rule(scrubber, rules[i].pattern, rules[i].replacement))
            return false;
    return true;
}

static bool is_name(const char *name) {
    return name[0] != '\0';
}

static bool is_below_the_root(const char *folder) {
    return strlen(folder) > strlen("C:\\");
}

static bool is_personal(const char *name) {
    char word[64];
    TG_FORMAT(word, " %s ", name);
    for (char *letter = word; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return name[0] && !strstr(ordinary_words, word);
}

static bool is_distinctive(const char *name) {
    return strlen(name) >= 3 && is_personal(name) && name[strspn(name, "0123456789")];
}

/* A rule for those of `names` that are `wanted`, between two pieces of pattern. Paths are printed with either
 * slash, and with doubled backslashes. */
static bool add_names(tg_scrubber *scrubber, char *const *names, bool (*wanted)(const char *name),
                      const char *before, const char *after, const char *replacement) {
    tg_text pattern = TG_TEXT(scrubber->pattern);
    for (; names && *names; names++) {
        if (!wanted(*names))
            continue;
        tg_text_add(&pattern, "%s%s", pattern.length ? "" : before, pattern.length ? "|" : "(?:");
        for (const char *at = *names; *at; at++)
            if (*at == '/' || *at == '\\')
                tg_text_add(&pattern, "[\\\\/]{1,4}");
            else
                tg_text_add(&pattern, isalnum((unsigned char)*at) ? "%c" : "\\x%02x", (unsigned char)*at);
    }
    if (!pattern.length)
        return true;
    tg_text_add(&pattern, ")%s", after);
    return !pattern.cut && add_rule(scrubber, pattern.data, replacement);
}

/* A name that may be a word goes only where it stands as a name. */
static bool add_identity(tg_scrubber *scrubber, const tg_scrub_names *names) {
    return add_names(scrubber, names->homes, is_below_the_root, "(?i)(?<![\\w.~-])", "(?![\\w-]|\\.\\w)",
                     "~") &&
           add_rules(scrubber, identity_rules, TG_COUNT(identity_rules)) &&
           add_names(scrubber, names->users, is_name, WORD_START, "(?=@\\w)", "<user>") &&
           add_names(scrubber, names->hosts, is_name,
                     "(?i)(?:>@|://|host(?:name)?" IS QUOTE "|\\bnode \\d+ \\()\\K(?!localhost)",
                     "(?![\\w-])(?:\\.[\\w-]+)*", "<host>") &&
           add_names(scrubber, names->hosts, is_distinctive, "(?i)" WORD_START,
                     WORD_END "(?:\\.[a-z][\\w-]*(?:\\.[\\w-]+)+|\\.(?:local|lan)\\b)?", "<host>") &&
           add_names(scrubber, names->users, is_name, "(?i)(?:(?:user|username|logname)" IS QUOTE "|-of-)\\K",
                     WORD_END, "<user>") &&
           add_names(scrubber, names->users, is_personal, "(?<=[\\\\/])", "(?=[\\\\/])", "<user>") &&
           add_names(scrubber, names->users, is_distinctive, "(?i)" WORD_START, "(?![A-Za-z])", "<user>");
}

tg_scrubber *tg_scrub_open(const tg_scrub_names *names, tg_error *error) {
    tg_scrubber *scrubber = calloc(1, sizeof *scrubber);
    if (scrubber && (scrubber->match = pcre2_match_data_create(1, NULL)) &&
        add_rules(scrubber, key_rules, TG_COUNT(key_rules)) &&
        (!names->anonymous || add_identity(scrubber, names)))
        return scrubber;
    tg_scrub_close(scrubber);
    tg_fail(error, TG_ERROR_NO_MEMORY, "there is no room for all the names to leave out");
    return NULL;
}

/* Returns PCRE2's answer: how many it replaced, or an error below 0. */
static int replace(tg_scrubber *scrubber, int index, const char *text, size_t length, int side) {
    for (;;) {
        PCRE2_SIZE size = scrubber->sizes[side];
        int answer = pcre2_substitute(scrubber->rules[index].code, (PCRE2_SPTR)text, length, 0,
                                      PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_OVERFLOW_LENGTH,
                                      scrubber->match, NULL, (PCRE2_SPTR)scrubber->rules[index].replacement,
                                      PCRE2_ZERO_TERMINATED, (PCRE2_UCHAR *)scrubber->results[side], &size);
        bool is_small = answer == PCRE2_ERROR_NOMEMORY && size > scrubber->sizes[side];
        char *larger = is_small && size < SIZE_MAX / 2 ? realloc(scrubber->results[side], 2 * size) : NULL;
        if (!larger)
            return answer;
        scrubber->results[side] = larger;
        scrubber->sizes[side] = 2 * size;
    }
}

/* NULL if a rule fails, or if `text` is NULL. */
static const char *apply_rules(tg_scrubber *scrubber, int first, int end, const char *text) {
    for (int index = first, side = 0; text && index < end; index++) {
        int replaced = replace(scrubber, index, text, strlen(text), side);
        if (replaced) {
            text = replaced > 0 ? scrubber->results[side] : NULL;
            side = !side;
        }
    }
    return text;
}

const char *tg_scrub(tg_scrubber *scrubber, const char *text) {
    text = apply_rules(scrubber, 0, TG_COUNT(key_rules), text);
    free(scrubber->masked);
    scrubber->masked = text ? tg_secrets_mask_text(text) : NULL;
    text = apply_rules(scrubber, TG_COUNT(key_rules), scrubber->count, scrubber->masked);
    return text ? text : "<left out: it could not be searched for secrets>";
}

void tg_scrub_close(tg_scrubber *scrubber) {
    if (!scrubber)
        return;
    for (int i = 0; i < scrubber->count; i++)
        pcre2_code_free(scrubber->rules[i].code);
    pcre2_match_data_free(scrubber->match);
    free(scrubber->masked);
    free(scrubber->results[0]);
    free(scrubber->results[1]);
    free(scrubber);
}
