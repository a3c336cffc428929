/* A running job's pace, from looks at its step now and then. Pure. */
#pragma once

#include <stdint.h>

enum { TG_PACE_MARKS = 32 };

/* Zero it to start. */
typedef struct {
    int attempt, count;
    int64_t step;
    double moved; /* when the step was last seen to change, or was first seen */
    struct {
        double time;
        int64_t step;
    } marks[TG_PACE_MARKS]; /* changes, oldest first */
} tg_pace;

void tg_pace_note(tg_pace *pace, int attempt, int64_t step, double now);
/* Over about the last half minute of changes. 0 until the step has changed twice. */
double tg_pace_steps_per_second(const tg_pace *pace);
