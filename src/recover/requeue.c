#include "recover/requeue.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "recover/plan.h"

/* Slurm does not say when `--signal` is due, and may send it a minute early. A signal before this is
 * somebody's `scancel --signal` or `kill`. */
static const double longest_warning = 3600 + 60;
/* Of the time that is left, a third is kept for SIGTERM, the last snapshot and the requeue. */
static const double most_kept = 45, least_left = 15;
enum { STEPS_PAST_A_SAVE = 3, MOST_WITHOUT_GAIN = 2 };

tg_warning tg_requeue_read_signal(const tg_slurm_answer *answer, double time) {
    bool near_end = answer->preempted || (answer->end > 0 && answer->end - time <= longest_warning);
    if (!answer->running || !answer->is_batch || !answer->may_requeue || !near_end)
        return (tg_warning){0};
    /* Where a cluster lets jobs overrun, the end may have passed. */
    return (tg_warning){.cause = answer->preempted ? TG_REQUEUE_PREEMPTION : TG_REQUEUE_TIME_LIMIT,
                        .time = time,
                        .end = fmax(answer->end, time + least_left)};
}

tg_urge tg_requeue_urge(const tg_warning *warning, const tg_resume_point *newest, int64_t step, double now) {
    double kept = fmin(most_kept, (warning->end - warning->time) / 3);
    if (now >= warning->end - kept / 3)
        return TG_URGE_KILL;
    bool saved_and_went_on = newest->exists && !newest->snapshot && newest->time >= warning->time &&
                             newest->step != TG_NO_STEP && step >= newest->step + STEPS_PAST_A_SAVE;
    return saved_and_went_on || now >= warning->end - kept ? TG_URGE_TERMINATE : TG_URGE_NONE;
}

static bool is_gain(const tg_requeue *later, const tg_requeue *earlier) {
    return later->saved_step == TG_NO_STEP ? later->saved_serial > earlier->saved_serial
                                           : later->saved_step > earlier->saved_step;
}

/* How many of this job's allocations in a row, up to this one, have left no higher resume point. */
static int count_without_gain(const tg_slurm *slurm, const tg_resume_point *newest) {
    tg_requeue best = {.saved_step = TG_NO_STEP}, now = best;
    if (newest->exists && newest->attempt > 0)
        now = (tg_requeue){.saved_step = newest->step, .saved_serial = newest->serial};
    int count = 0;
    for (int i = 0; i <= slurm->requeue_count; i++) {
        const tg_requeue *next = i < slurm->requeue_count ? &slurm->requeues[i] : &now;
        if (is_gain(next, &best)) {
            best = *next;
            count = 0;
        } else if (next == &now || strcmp(next->job, slurm->job) == 0) {
            count++;
        }
    }
    return count;
}

static const char *find_why_unwarned(const tg_slurm_answer *answer) {
    if (!answer->answered)
        return "Slurm did not answer, so we cannot tell its warning from a cancellation";
    if (!answer->is_batch)
        return "";
    if (!answer->may_requeue)
        return answer->running || answer->timed_out ? "the job does not allow it (sbatch --requeue)" : "";
    if (answer->timed_out)
        return "its time ran out with no warning. Ask for one: --signal=B:USR1@300, or no B: with srun";
    if (answer->running)
        return "only a signal to trainguard in its last hour, or in a preemption, is taken for Slurm's "
               "warning";
    return answer->preempted ? "Slurm has ended it for a preemption" : "it was cancelled";
}

void tg_requeue_decide(const tg_history *history, const tg_resume_point *newest, const tg_warning *warning,
                       const tg_slurm_answer *answer, tg_requeue_decision *decision) {
    *decision = (tg_requeue_decision){0};
    tg_plan plan;
    tg_recover_plan_start(history, newest, &plan);
    int without_gain = count_without_gain(&history->slurm, newest);
    bool has_ended = answer->answered && !answer->running && !answer->timed_out;
    if (answer->restarts > history->slurm.restarts)
        decision->choice = TG_REQUEUE_ALREADY;
    else if (!warning->cause || has_ended || (answer->answered && !answer->may_requeue))
        TG_FORMAT(decision->reason, "%s", find_why_unwarned(answer));
    else if (!plan.restart)
        TG_FORMAT(decision->reason, "%s", plan.reason);
    else if (without_gain > MOST_WITHOUT_GAIN)
        TG_FORMAT(decision->reason,
                  "%d allocations in a row reached no newer checkpoint. Ask for more time, or save more "
                  "often; if we cannot see the job's checkpoint, name it with --checkpoint",
                  without_gain);
    else
        decision->choice = answer->timed_out ? TG_REQUEUE_TIMED_OUT : TG_REQUEUE_IF_RUNNING;
}
