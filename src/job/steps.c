/* Counts batches, passes and steps, and tells training from evaluation. */
#include "job/job.h"
#include "job/probe.h"
#include "os/clock.h"
#include "os/deferred_signals.h"

static tg_arrival arrival; /* in the step under way */
static struct {
    bool seen; /* since the last step */
    uint64_t steps_in_a_row, batches_at_step, batches_per_step;
} frozen; /* forward passes without gradients */

void tg_job_batch(void) {
    tg_progress *progress = tg_job_progress();
    if (!progress)
        return;
    progress->batches++;
    tg_job_enter(TG_PHASE_BETWEEN);
}

void tg_job_forward(int training) {
    tg_progress *progress = tg_job_progress();
    if (!progress)
        return;
    progress->forwards++;
    if (training && progress->world_size > 1 && !arrival.forward)
        arrival.forward = tg_clock_now();
    /* A teacher or a target network runs without gradients in every step. That is no evaluation, until it has
     * taken more batches than a step does. */
    frozen.seen |= !training;
    bool in_step =
        frozen.steps_in_a_row >= 2 && progress->batches - frozen.batches_at_step <= frozen.batches_per_step;
    tg_job_enter(training || in_step ? TG_PHASE_STEP : TG_PHASE_EVALUATE);
}

void tg_job_backward(void) {
    if (tg_job_progress() && tg_job_progress()->world_size > 1)
        arrival.backward = tg_clock_now();
    tg_job_enter(TG_PHASE_STEP);
}

/* The supervisor learns how the command itself ends, and torchrun tells of its ranks. Any other parent may
 * hide how its trainer did. */
static void watch_for_stop(tg_progress *progress) {
    int64_t grandparent = tg_process_parent(tg_process_parent(progress->process.pid));
    if (!(progress->is_nested && progress->world_size > 1) &&
        grandparent != tg_job_channel()->block->supervisor)
        tg_deferral_mark_death(&progress->was_stopped);
}

int tg_job_step(void) {
    tg_progress *progress = tg_job_progress();
    if (!progress || progress->role == TG_ROLE_LOADER_WORKER)
        return 0;
    if (!progress->steps++)
        watch_for_stop(progress);
    frozen.steps_in_a_row = frozen.seen ? frozen.steps_in_a_row + 1 : 0;
    frozen.seen = false;
    frozen.batches_per_step = progress->batches - frozen.batches_at_step;
    frozen.batches_at_step = progress->batches;
    tg_job_set_step(progress->step + 1);
    arrival.step = progress->step;
    progress->arrival = arrival;
    arrival = (tg_arrival){0};
    tg_job_enter(TG_PHASE_BETWEEN);
    return tg_job_begin_record();
}
