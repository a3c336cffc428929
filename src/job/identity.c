#include "job/identity.h"

#include <stdlib.h>
#include <string.h>

#include "base/secrets.h"
#include "base/text.h"
#include "base/words.h"
#include "job/job.h"

uint64_t tg_job_hash_command(const char *command, size_t size) {
    char **words = NULL, **masked = NULL;
    bool found = false;
    for (size_t at = 0, length; at < size; at += length + 1)
        tg_words_add(&words, "%.*s", (int)(length = strcspn(command + at, "\x1f")), command + at);
    uint64_t hash = TG_HASH_START;
    if (words && tg_secrets_mask(&masked, words, &found) && found)
        for (char **word = masked; *word; word++)
            hash = tg_text_hash(hash, *word, strlen(*word) + 1);
    else
        hash = tg_text_hash(hash, command, size);
    tg_words_free(&words);
    tg_words_free(&masked);
    return hash;
}

const char *tg_job_claim_command(const char *command, size_t size) {
    static char name[64];
    uint64_t hash = tg_job_hash_command(command, size);
    /* A standby has no channel yet, and is the first process of its attempt. */
    uint32_t start = tg_job_channel() ? tg_channel_count_start(tg_job_channel(), hash) : 1;
    if (start)
        TG_FORMAT(name, "%016llx-%u", (unsigned long long)hash, start);
    else /* no other attempt will have this name */
        TG_FORMAT(name, "%016llx-%d.%lld", (unsigned long long)hash, tg_job_attempt(),
                  (long long)tg_process_id());
    return name;
}

int tg_job_has_started(const char *name) {
    char *rest;
    uint64_t hash = strtoull(name, &rest, 16);
    return tg_job_channel() && *rest == '-' &&
           tg_channel_starts(tg_job_channel(), hash) >= strtoull(rest + 1, NULL, 10);
}
