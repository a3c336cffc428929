#include "job/reach.h"

#include <string.h>

#include "os/clock.h"

static const double question_poll_seconds = 0.2;
static uint32_t question;

int64_t tg_job_reach_await(double rest) {
    for (tg_clock_sleep(rest);; tg_clock_sleep(question_poll_seconds)) {
        tg_progress *progress = tg_job_progress();
        if (!progress)
            continue;
        uint32_t before = question;
        question = tg_job_channel()->block->reach_question;
        if (!progress->reach.thread) /* questions from before this thread began are not for it */
            progress->reach.thread = tg_process_thread_id();
        else if (question != before)
            return progress->thread;
    }
}

void tg_job_reach_answer(const void *rows, int count) {
    static tg_reach answer[TG_REACH_THREADS];
    tg_progress *progress = tg_job_progress();
    if (!progress)
        return;
    progress->reach.count = count <= TG_REACH_THREADS ? (uint32_t)count : 0; /* a part would mislead */
    memcpy(answer, rows, progress->reach.count * sizeof *answer);
    progress->reach.address = (uintptr_t)answer;
    progress->reach.answered = question;
}
