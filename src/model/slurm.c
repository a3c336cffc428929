#include "model/slurm.h"

#include <string.h>

void tg_slurm_add_requeue(tg_slurm *slurm, const tg_requeue *requeue) {
    if (slurm->requeue_count == TG_SLURM_REQUEUES)
        memmove(slurm->requeues, slurm->requeues + 1, (size_t)--slurm->requeue_count * sizeof *requeue);
    slurm->requeues[slurm->requeue_count++] = *requeue;
    slurm->queued = true;
}

const char *tg_requeue_cause_name(int cause) {
    static const char *const names[] = {"unknown", "time-limit", "preemption", NULL};
    return names[cause];
}
