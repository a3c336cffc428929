#include "base/secret_names.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

enum { LONGEST_NAME = 128, SHORTEST_RANDOM = 16, SHORTEST_ODD = 7 };

bool tg_span_is_among(tg_span word, const char *list) {
    char padded[32] = " ";
    size_t length = (size_t)(word.end - word.start);
    if (!length || length + 3 > sizeof padded || memchr(word.start, '\0', length))
        return false;
    for (size_t at = 0; at < length; at++)
        padded[at + 1] = (char)tolower((unsigned char)word.start[at]);
    padded[length + 1] = ' ';
    return strstr(list, padded) != NULL;
}

bool tg_span_starts_with(tg_span span, const char *start) {
    for (; *start; start++, span.start++)
        if (span.start == span.end || *span.start != *start)
            return false;
    return true;
}

const char *tg_span_find(tg_span span, const char *part) {
    for (; span.start < span.end; span.start++)
        if (tg_span_starts_with(span, part))
            return span.start;
    return NULL;
}

const char *tg_span_skip_word(tg_span span, const char *others) {
    while (span.start < span.end && *span.start &&
           (isalnum((unsigned char)*span.start) || strchr(others, *span.start)))
        span.start++;
    return span.start;
}

/* The first run of letters in `rest`. A capital after a small letter starts a new one. */
static tg_span first_word(tg_span rest) {
    while (rest.start < rest.end && !isalpha((unsigned char)*rest.start))
        rest.start++;
    const char *at = rest.start;
    while (at < rest.end && isalpha((unsigned char)*at) &&
           !(at > rest.start && isupper((unsigned char)*at) && islower((unsigned char)at[-1])))
        at++;
    return (tg_span){rest.start, at};
}

/* For a name that ends with the words `before` and `last`. `letters` has all of it, in small letters. */
static tg_secrecy secrecy_of_ending(const char *letters, tg_span before, tg_span last) {
    static const char *const always[] = {
        "password",    "passcode",      "passwd",    "passphrase", "secret",     "credentials",
        "apikey",      "accesskey",     "secretkey", "privatekey", "accountkey", "authtoken",
        "accesstoken", "apitoken",      "hftoken",   "hubtoken",   "dbpass",     "pgpass",
        "sshpass",     "authorization", "webhook",   "webhookurl"};
    static const char services[] =
        " admin anthropic auth aws azure bearer comet db deploy encryption ftp gh github gitlab http "
        "huggingface license mail mongo mysql neptune oauth openai pg postgres private proxy redis refresh "
        "registry sas secret security signing slack smtp sql ssh subscription telegram vault wandb ";
    /* --user-key may name a column, and --bot-token a part of a prompt. */
    static const char accounts[] = " app bot client master root service session user ";
    static const char of_training[] =
        " backward bos cache class cls column concept data end eos first forward group high image index "
        "initializer input instance label low mask metric missing model modifier monitor multi next output "
        "pad partition per placeholder prefix primary second sep single sort special start state stop "
        "target text trigger two unk ";
    for (size_t i = 0; i < TG_COUNT(always); i++)
        if (tg_text_ends_with(letters, always[i]))
            return TG_SECRET_ALWAYS;
    if (tg_span_is_among(before, of_training))
        return TG_SECRET_NEVER;
    bool is_token = tg_text_ends_with(letters, "token"), is_key = tg_span_is_among(last, " key "),
         is_password = tg_span_is_among(last, " pass pw pwd pat ");
    if (((is_token || is_key || is_password) && tg_span_is_among(before, services)) ||
        (is_password && tg_span_is_among(before, accounts)))
        return TG_SECRET_ALWAYS;
    if (is_token || is_password || (is_key && tg_span_is_among(before, accounts)) ||
        tg_span_is_among(last, " auth bearer cookie credential creds jwt sas secrets "))
        return TG_SECRET_IF_ODD;
    if (tg_span_is_among(last, " url ") && tg_span_is_among(before, " discord notify slack teams "))
        return TG_SECRET_IF_RANDOM;
    return tg_text_ends_with(letters, "key") || tg_span_is_among(last, " keys login sig signature tokens ")
               ? TG_SECRET_IF_RANDOM
               : TG_SECRET_NEVER;
}

tg_secrecy tg_secrecy_of_name(tg_span name) {
    if (name.end - name.start >= LONGEST_NAME)
        name.start = name.end - LONGEST_NAME + 1;
    char letters[LONGEST_NAME] = "";
    size_t length = 0;
    tg_secrecy secrecy = TG_SECRET_NEVER;
    tg_span last = {name.start, name.start};
    bool has_secret_word = false;
    for (tg_span word; (word = first_word((tg_span){last.end, name.end})).start < name.end; last = word) {
        for (const char *at = word.start; at < word.end; at++)
            letters[length++] = (char)tolower((unsigned char)*at);
        has_secret_word |= secrecy >= TG_SECRET_IF_ODD;
        secrecy = secrecy_of_ending(letters, last, word);
    }
    /* --use-auth-token is a switch, so the word after it may be anything. */
    if (secrecy && tg_span_is_among(first_word(name), " ask has no require use with "))
        return TG_SECRET_IF_RANDOM;
    /* HF_TOKEN_WRITE is a secret, and --token-file is not. */
    if (!secrecy && has_secret_word &&
        !tg_span_is_among(last, " cache dir file folder hash id ids name path revision sha url "))
        return TG_SECRET_IF_RANDOM;
    return secrecy;
}

typedef struct {
    size_t length, small, capitals, digits;
    size_t changes; /* between letter and digit, or from a small letter to a capital */
} census;

static census count_bytes(tg_span span) {
    census count = {.length = (size_t)(span.end - span.start)};
    for (int last = 0; span.start < span.end; last = (unsigned char)*span.start++) {
        int byte = (unsigned char)*span.start;
        count.small += islower(byte) != 0;
        count.capitals += isupper(byte) != 0;
        count.digits += isdigit(byte) != 0;
        count.changes += (isdigit(byte) && isalpha(last)) || (isalpha(byte) && isdigit(last)) ||
                         (isupper(byte) && islower(last));
    }
    return count;
}

static census longest_unbroken(tg_span value) {
    tg_span longest = {value.start, value.start};
    for (const char *end; value.start < value.end; value.start = end + (end < value.end))
        if ((end = tg_span_skip_word(value, "")) - value.start > longest.end - longest.start)
            longest = (tg_span){value.start, end};
    return count_bytes(longest);
}

static bool is_uuid(tg_span value) {
    static const char shape[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    if (value.end - value.start < (ptrdiff_t)strlen(shape))
        return false;
    const char *at = value.end - strlen(shape);
    for (const char *wanted = shape; *wanted; wanted++, at++)
        if (*wanted == '-' ? *at != '-' : !isxdigit((unsigned char)*at))
            return false;
    return true;
}

/* TransformerEncoderLayer and model.layers.10.weight are long, but not random. */
static bool looks_random(tg_span value) {
    census run = longest_unbroken(value), all = count_bytes(value);
    if (run.length >= SHORTEST_RANDOM && run.digits < run.length &&
        (run.digits || (run.small && 4 * run.capitals >= run.length)))
        return true;
    return is_uuid(value) || (all.length >= SHORTEST_RANDOM && all.small && all.capitals && all.digits &&
                              4 * all.changes >= all.length);
}

static bool looks_odd(tg_span value) {
    census all = count_bytes(value);
    if (strchr("<[", *value.start) || tg_span_find(value, " ")) /* a tokenizer's token, or a sentence */
        return false;
    return longest_unbroken(value).length >= SHORTEST_RANDOM ||
           (all.small + all.capitals && tg_span_find(value, ":") && value.end[-1] != ':' &&
            !tg_span_find(value, "://")) ||
           (all.length >= SHORTEST_ODD && all.small + all.capitals && (all.digits || all.length >= 20));
}

/* It says where the secret is, and is none itself. A key in base 64 can start with a slash too. */
static bool is_file(tg_span value) {
    const char *ending = value.end;
    while (ending > value.start && ending[-1] != '.')
        ending--;
    if (ending > value.start &&
        tg_span_is_among((tg_span){ending, value.end},
                         " bin cfg ckpt crt csv env gz ini json jsonl key p12 parquet pem pt pth py "
                         "safetensors tar toml txt yaml yml zip "))
        return true;
    census all = count_bytes(value);
    return tg_span_starts_with(value, "./") || tg_span_starts_with(value, "~/") ||
           (all.length > 3 && tg_span_starts_with((tg_span){value.start + 1, value.end}, ":\\")) ||
           (*value.start == '/' && (6 * all.capitals < all.length || !looks_random(value)));
}

/* $NAME, ${oc.env:NAME}, $(cat file), %NAME%, {name}, <your key>, ??? and our own *** stand for a secret. */
static bool is_placeholder(tg_span value) {
    char first = *value.start, last = value.end[-1];
    tg_span rest = {value.start + 1, value.end};
    if (first == '$')
        return tg_span_starts_with(rest, "{") || tg_span_starts_with(rest, "(") ||
               (tg_span_skip_word(rest, "_") == value.end && !count_bytes(rest).changes);
    if (first == '{')
        return last == '}' || tg_span_skip_word(rest, "_.{") == value.end || *rest.start == '"' ||
               *rest.start == '\'';
    census all = count_bytes(value);
    return (first == '<' && last == '>') || (first == '%' && last == '%') ||
           (!(all.small + all.capitals + all.digits) && (all.length < SHORTEST_ODD || first == last));
}

bool tg_secrecy_covers(tg_secrecy secrecy, tg_span value) {
    if (!secrecy || value.start >= value.end || is_placeholder(value) || is_file(value) ||
        tg_span_is_among(value, " 0 1 auto default empty false nil no none null off on true yes "))
        return false;
    return secrecy == TG_SECRET_ALWAYS || looks_random(value) ||
           (secrecy == TG_SECRET_IF_ODD && looks_odd(value));
}
