/* Is one rank holding the others up? Pure.
 *
 * Collectives make every rank's step equally long, so a slow rank shows only in arriving late at the passes,
 * where the others then wait for it. Noise and a busy machine make now this rank late and now that one; a
 * straggler is late in nearly every step, for minutes. */
#pragma once

#include "channel/channel.h"

/* Zero it to start. */
typedef struct {
    int count;
    double began; /* this window */
    int64_t first_step, last_step;
    double last_time;
    int samples;
    struct {
        int late_samples, late_windows;
        double late_seconds;
    } ranks[TG_RANKS_MAX];
} tg_straggling;

/* Takes the newest step's arrivals of the ranks with these numbers, as often as the caller likes. Updates
 * `straggler` at the end of each window, and returns whether it did. */
bool tg_straggling_add(tg_straggling *state, const tg_arrival *arrivals, const int32_t *numbers, int count,
                       tg_straggler *straggler);
