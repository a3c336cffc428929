#include "job/identity.h"

#include <stdlib.h>
#include <string.h>

#include "base/secrets.h"
#include "base/text.h"
#include "base/words.h"
#include "job/job.h"

/* A number with this many digits may be a date or a time, which a launch script makes afresh. */
enum { DIGITS_OF_A_DATE = 8 };

static char name[64];

static uint64_t hash_without_dates(uint64_t hash, const void *text, size_t size) {
    const char *command = text;
    for (size_t at = 0, length; at < size; at += length) {
        size_t digits = 0;
        length = command[at] >= '0' && command[at] <= '9' ? strspn(command + at, "0123456789_:T-") : 1;
        for (size_t in = at; in < at + length; in++)
            digits += command[in] >= '0' && command[in] <= '9';
        if (digits < DIGITS_OF_A_DATE)
            hash = tg_text_hash(hash, command + at, length);
    }
    return hash;
}

typedef uint64_t hasher(uint64_t hash, const void *text, size_t size);

static uint64_t hash_without_secrets(const char *command, size_t size, hasher *add) {
    char **words = NULL, **masked = NULL;
    bool found = false;
    for (size_t at = 0, length; at < size; at += length + 1)
        tg_words_add(&words, "%.*s", (int)(length = strcspn(command + at, "\x1f")), command + at);
    uint64_t hash = TG_HASH_START;
    if (words && tg_secrets_mask(&masked, words, &found) && found)
        for (char **word = masked; *word; word++)
            hash = add(hash, *word, strlen(*word) + 1);
    else
        hash = add(hash, command, size);
    tg_words_free(&words);
    tg_words_free(&masked);
    return hash;
}

uint64_t tg_job_hash_command(const char *command, size_t size) {
    return hash_without_secrets(command, size, tg_text_hash);
}

const char *tg_job_claim_command(const char *command, size_t size) {
    if (!tg_job_channel() && name[0]) /* a standby has the name of the process that it repeats */
        return name;
    uint64_t hash = hash_without_secrets(command, size, hash_without_dates);
    /* A direct standby has no channel yet, and is the first process of its attempt. */
    uint32_t start = tg_job_channel() ? tg_channel_count_start(tg_job_channel(), hash) : 1;
    if (start)
        TG_FORMAT(name, "%016llx-%u", (unsigned long long)hash, start);
    else /* no other attempt will have this name */
        TG_FORMAT(name, "%016llx-%d.%lld", (unsigned long long)hash, tg_job_attempt(),
                  (long long)tg_process_id());
    return name;
}

int tg_job_confirm_command(const char *command, size_t size) {
    char *rest;
    uint64_t hash = hash_without_secrets(command, size, hash_without_dates);
    if (strtoull(name, &rest, 16) != hash ||
        tg_channel_starts(tg_job_channel(), hash) + 1 != strtoull(rest + 1, NULL, 10))
        return false;
    tg_channel_count_start(tg_job_channel(), hash);
    return true;
}

int tg_job_has_started(const char *other) {
    char *rest;
    uint64_t hash = strtoull(other, &rest, 16);
    return tg_job_channel() && *rest == '-' &&
           tg_channel_starts(tg_job_channel(), hash) >= strtoull(rest + 1, NULL, 10);
}

void tg_job_inherit_name(const char *inherited) {
    TG_FORMAT(name, "%s", inherited);
}

const char *tg_job_process_name(void) {
    return name;
}

int64_t tg_job_digest(const char *bytes, size_t size) {
    return (int64_t)(tg_text_hash(TG_HASH_START, bytes, size) >> 1);
}
