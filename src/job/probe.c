#include "job/probe.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "job/ranks.h"
#include "os/clock.h"
#include "os/owner.h"
#include "store/save.h"

enum { STEPS_AFTER_A_RESUME_POINT = 4, WORDS_OF_A_BLOCK = 64 };
/* Records are paid for from a credit of seconds, which grows by a share of each step's time. Short steps
 * get the smaller share, since our other hooks already weigh on them. A record that seems to cost more than
 * the most was interrupted. */
static const double short_step = 0.04, share_of_short = 0.001, share_of_long = 0.007;
static const double most_credit = 0.25, most_cost = 0.002;

static bool probe_wanted, probe_due;
static int64_t always_until; /* the last step that is recorded whatever that costs */
static double debt;          /* the credit that has been used up */
static double last_time;
static uint64_t last_digest; /* of the newest record's weights and loss */

static uint64_t mix(uint64_t digest, uint64_t word) {
    digest = (digest ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return digest ^ digest >> 32;
}

uint64_t tg_job_sample(const uint64_t *spans, int count) {
    uint64_t digest = TG_HASH_START;
    for (int block = 0; block < count; block++, spans += 2) {
        const char *bytes = (const char *)(uintptr_t)spans[0]; // NOLINT(performance-no-int-to-ptr)
        size_t size = (size_t)spans[1], words = size / 8, rest = size % 8;
        /* An odd stride does not stay in one column of a matrix. */
        size_t stride = words <= WORDS_OF_A_BLOCK ? 1 : words / WORDS_OF_A_BLOCK | 1;
        uint64_t word;
        for (size_t at = 0; at < words; at += stride) {
            memcpy(&word, bytes + 8 * at, 8);
            digest = mix(digest, word);
        }
        word = 0;
        memcpy(&word, bytes + size - rest, rest);
        digest = mix(digest, word);
    }
    return count ? digest : 0;
}

void tg_job_want_records(void) {
    always_until = tg_job_get_step() + STEPS_AFTER_A_RESUME_POINT;
}

void tg_job_want_probe(void) {
    probe_wanted = true;
    tg_job_want_records();
}

void tg_job_count_save(void) {
    tg_job_progress()->saves++;
    tg_job_want_probe();
}

static bool is_wanted(int64_t step) {
    const tg_progress *progress = tg_job_progress();
    return progress && progress->rank <= 0 &&
           (probe_wanted || debt < most_credit || step <= always_until ||
            step <= tg_job_channel()->block->steps.repeats_until);
}

bool tg_job_will_record(void) {
    return is_wanted(tg_job_get_step() + 1);
}

bool tg_job_begin_record(void) {
    const tg_progress *progress = tg_job_progress();
    bool wanted = is_wanted(progress->step);
    probe_due = probe_wanted && (progress->rank <= 0 || progress->steps == 1);
    probe_wanted = false;
    double now = tg_clock_now(), passed = now - last_time;
    double earned = passed * (passed < short_step ? share_of_short : share_of_long);
    debt = debt > earned ? debt - earned : 0;
    last_time = now;
    last_digest = 0;
    return wanted || probe_due;
}

bool tg_job_probe_is_due(void) {
    return probe_due;
}

bool tg_job_follows_resume_point(void) {
    return probe_due || tg_job_get_step() <= always_until;
}

void tg_job_record_step(const void *record) {
    const tg_progress *progress = tg_job_progress();
    if (!progress || progress->rank > 0)
        return;
    tg_step step;
    uint64_t loss;
    memcpy(&step, record, sizeof step);
    memcpy(&loss, &step.loss, sizeof loss);
    last_digest = step.weights ? mix(step.weights, loss) : 0;

    int64_t repeats_until = tg_job_channel()->block->steps.repeats_until;
    double now = tg_clock_now(), cost = now - last_time;
    last_time = now;
    if (step.step > repeats_until && step.step > always_until)
        debt += cost < most_cost ? cost : most_cost;
    /* A job that has lost state must not get far, nor push its resume point out with newer ones. And the
     * verdict on the last repeated step is printed before the job prints more. */
    tg_channel_send_step(tg_job_channel(), &step, step.step <= always_until || step.step >= repeats_until);
}

/* Ends the attempt if another rank's optimizer has made some other number of steps. Each rank makes a folder
 * named for its count, and then looks for another. So of two ranks that differ, the later finds the earlier's
 * folder, on whichever machine. */
static void compare_first_steps(int64_t optimizer_count) {
    char folder[TG_PATH_MAX], own[TG_PATH_MAX], text[200];
    if (tg_job_ranks() < 2 || optimizer_count <= 0 || !tg_job_channel()->block->compares_ranks ||
        !TG_FORMAT(folder, "%s/" TG_STORE_RANKS "/first-step-%d-%lld", tg_job_store(), tg_job_attempt(),
                   (long long)tg_job_get_step()) ||
        !TG_FORMAT(own, "%s/%lld", folder, (long long)optimizer_count) ||
        !tg_owner_ensure_folder(tg_job_store(), NULL) || !tg_owner_ensure_folder(own, NULL))
        return;
    TG_EACH_ENTRY (entry, folder) {
        int64_t other = strtoll(entry.name, NULL, 10);
        if (other <= 0 || other == optimizer_count)
            continue;
        TG_FORMAT(
            text,
            "its ranks resumed from different steps: rank %d's optimizer from step %s, and another's from "
            "step %s",
            tg_job_rank(), tg_text_count(optimizer_count - 1).text, tg_text_count(other - 1).text);
        tg_job_resumed(TG_RESUME_FAILED, text);
        break;
    }
}

void tg_job_probe(const char *counters, size_t size, int64_t optimizer_count, int64_t batch_size) {
    const tg_progress *progress = tg_job_progress();
    if (progress && progress->steps == 1)
        compare_first_steps(optimizer_count);
    tg_event *event = progress && progress->rank <= 0 ? tg_job_begin_event(TG_EVENT_PROBE) : NULL;
    if (!event)
        return;
    event->probe =
        (tg_event_probe){.digest = last_digest, .optimizer_count = optimizer_count, .batch_size = batch_size};
    TG_FORMAT(event->text, "%.*s", (int)size, counters);
    /* A job that started over must be stopped before it writes anything. */
    tg_channel_send(tg_job_channel(), event, progress->steps == 1 && tg_job_channel()->block->resume.exists);
}
