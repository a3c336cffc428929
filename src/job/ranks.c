#include "job/ranks.h"

#include <stdlib.h>

#include "job/job.h"
#include "os/clock.h"

static const double question_poll_seconds = 0.2;
static uint32_t question;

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
    progress->joined++;
}

void tg_job_become_launcher(void) {
    tg_progress *progress = tg_job_progress();
    if (!progress)
        return;
    progress->rank = progress->local_rank = TG_NO_RANK;
    progress->world_size = 0;
}

void tg_job_rank_ended(int64_t pid, int local_rank, int64_t code, int wait) {
    tg_event *event = tg_job_begin_event(TG_EVENT_RANK_ENDED);
    if (!event)
        return;
    event->rank_ended = (tg_event_rank_ended){.pid = pid, .code = code, .local_rank = local_rank};
    tg_channel_send(tg_job_channel(), event, wait);
}

int tg_job_recorder_await(void) {
    for (;; tg_clock_sleep(question_poll_seconds)) {
        tg_progress *progress = tg_job_progress();
        if (!progress)
            continue;
        if (!progress->recorder.thread)
            progress->recorder.thread = tg_process_thread_id();
        uint32_t asked = tg_job_channel()->block->recorder_question;
        /* PyTorch is not safe to call while Python shuts down. */
        if (asked != question && progress->phase != TG_PHASE_EXIT)
            return (int)((question = asked) & 1);
    }
}

void tg_job_recorder_answer(int pending, int64_t number, const char *operation, const char *group,
                            const char *sizes) {
    tg_progress *progress = tg_job_progress();
    if (!progress)
        return;
    tg_collective *collective = &progress->recorder.collective;
    collective->number = number;
    TG_FORMAT(collective->operation, "%s", operation);
    TG_FORMAT(collective->group, "%s", group);
    TG_FORMAT(collective->sizes, "%s", sizes);
    progress->recorder.pending = pending;
    atomic_thread_fence(memory_order_release);
    progress->recorder.answered = question;
}

int tg_job_ranks(void) {
    const tg_progress *progress = tg_job_progress();
    return progress && progress->rank >= 0 && progress->rank < progress->world_size ? progress->world_size
                                                                                    : 1;
}

int tg_job_rank(void) {
    return tg_job_ranks() > 1 ? tg_job_progress()->rank : 0;
}

void tg_job_set_rank(int rank, int ranks) {
    tg_progress *progress = tg_job_progress();
    if (progress && ranks > 1) {
        progress->rank = rank;
        progress->world_size = ranks;
    }
}

int tg_job_shares_run(void) {
    return tg_job_channel() && tg_job_channel()->block->snapshots.several_machines;
}
