#include "job/identity.h"

#include "base/text.h"
#include "job/job.h"

const char *tg_job_claim_command(const char *command, size_t size) {
    static char name[64];
    uint64_t hash = tg_text_hash(TG_HASH_START, command, size);
    /* A standby has no channel yet, and is the first process of its attempt. */
    uint32_t start = tg_job_channel() ? tg_channel_count_start(tg_job_channel(), hash) : 1;
    if (start)
        TG_FORMAT(name, "%016llx-%u", (unsigned long long)hash, start);
    else /* no other attempt will have this name */
        TG_FORMAT(name, "%016llx-%d.%lld", (unsigned long long)hash, tg_job_attempt(),
                  (long long)tg_process_id());
    return name;
}
