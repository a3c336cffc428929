#include "model/step.h"

#include <stdlib.h>
#include <string.h>

bool tg_step_precedes(const tg_step *one, const tg_step *other) {
    if (one->attempt != other->attempt)
        return one->attempt < other->attempt;
    return one->step != other->step ? one->step < other->step : one->part < other->part;
}

size_t tg_steps_count_before(const tg_steps *steps, const tg_step *step) {
    size_t low = 0, high = steps->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (tg_step_precedes(&steps->all[middle], step))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

tg_steps tg_steps_copy(const tg_steps *steps) {
    tg_step *all = steps->count ? malloc(steps->count * sizeof *all) : NULL;
    return all ? (tg_steps){memcpy(all, steps->all, steps->count * sizeof *all), steps->count}
               : (tg_steps){0};
}
