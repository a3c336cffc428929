#include "job/ranks.h"

#include <stdlib.h>

#include "job/job.h"

static int32_t read_variable(const char *name) {
    const char *text = getenv(name);
    char *end = NULL;
    long long number = text ? strtoll(text, &end, 10) : -1;
    return number >= 0 && number < INT32_MAX && end != text ? (int32_t)number : TG_NO_RANK;
}

void tg_job_find_rank(tg_progress *initial, const tg_progress *parent) {
    int32_t world_size = read_variable("WORLD_SIZE");
    initial->world_size = world_size > 0 ? world_size : 0;
    initial->local_rank = read_variable("LOCAL_RANK");
    initial->rank = read_variable("RANK");
    if (initial->rank == TG_NO_RANK && read_variable("NODE_RANK") == 0) /* as Lightning starts its ranks */
        initial->rank = initial->local_rank;
    if (parent && parent->world_size) {
        initial->rank = parent->rank;
        initial->world_size = parent->world_size;
    }
}

void tg_job_join(int rank, int world_size) {
    tg_progress *progress = tg_job_progress();
    if (!progress)
        return;
    /* mp.spawn's children set these for themselves. */
    tg_progress found = {0};
    tg_job_find_rank(&found, NULL);
    progress->local_rank = found.local_rank;
    progress->world_size = world_size > 0 ? world_size : found.world_size;
    progress->rank = rank >= 0 ? rank : found.rank;
    progress->joined = 1;
}

void tg_job_become_launcher(void) {
    tg_progress *progress = tg_job_progress();
    if (!progress)
        return;
    progress->rank = progress->local_rank = TG_NO_RANK;
    progress->world_size = 0;
}
