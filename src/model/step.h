/* What is recorded of each step, so that a step which runs again after a resume can be compared with its
 * first time. The channel and the run folder hold these records as they are, so the layout is fixed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The job's Python layer uses these numbers too. */
enum {
    TG_STEP_HAS_LOSS = 1,
    TG_STEP_ON_GPU = 2,
    TG_STEP_NEW_OPTIMIZER = 4, /* it is the first that this optimizer has made in its process */
};

typedef struct {
    int64_t step;
    int32_t attempt;
    uint16_t part; /* numbers the optimizers that share the step, from 0 */
    uint16_t flags;
    double loss;             /* of the step's last backward pass */
    double rate;             /* the highest learning rate among the optimizer's groups */
    uint64_t weights;        /* a digest of a sample of them after the step; 0 if none could be read */
    int64_t optimizer_count; /* the optimizer's own count of its steps, or -1 */
    uint32_t optimizer;      /* a digest of its class and size, which tells it from the job's others */
    uint32_t settings;       /* a digest of each group's learning rate, momentum and weight decay */
    uint32_t random; /* a digest of PyTorch's generator for the CPU, just after a resume point; else 0 */
    int32_t schedule_count; /* the `last_epoch` of the optimizer's scheduler, or -1 */
    /* Two such counts give the same rates only if they differ by a multiple of this. 0 when the scheduler
     * calls the script's own function, which may ignore the count. */
    int32_t schedule_period;
    uint32_t check; /* of the bytes before it, in a file */
} tg_step;

_Static_assert(sizeof(tg_step) == 72, "the stored format");

/* Records in the order of tg_step_precedes. */
typedef struct {
    tg_step *all;
    size_t count;
} tg_steps;

/* Orders records by attempt, then step, then part. */
bool tg_step_precedes(const tg_step *one, const tg_step *other);
/* How many of the records precede `step`. */
size_t tg_steps_count_before(const tg_steps *steps, const tg_step *step);
/* The caller frees `all`. The copy is empty when memory has run out. */
tg_steps tg_steps_copy(const tg_steps *steps);
