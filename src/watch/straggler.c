#include "watch/straggler.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double window_seconds = 20;
/* Less than the second is a scheduler's doing. */
static const double late_share = 0.2, least_late_seconds = 0.01;
static const double late_samples_share = 0.9;
enum { WINDOW_SAMPLES = 20, WINDOWS = 3 };

static int by_time(const void *one, const void *other) {
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

/* The lower one, so that of two ranks it is the earlier. */
static double median(double *times, int count) {
    qsort(times, (size_t)count, sizeof *times, by_time);
    return times[(count - 1) / 2];
}

static void add_sample(tg_straggling *state, const tg_arrival *arrivals, double step_seconds) {
    double forwards[TG_RANKS_MAX], backwards[TG_RANKS_MAX];
    for (int i = 0; i < state->count; i++) {
        forwards[i] = arrivals[i].forward;
        backwards[i] = arrivals[i].backward;
    }
    double forward = median(forwards, state->count), backward = median(backwards, state->count);
    for (int i = 0; i < state->count; i++) {
        /* Where the forward pass has a collective too, a slow loader shows only before that. */
        double late = fmax(forward > 0 ? arrivals[i].forward - forward : 0, arrivals[i].backward - backward);
        /* A rank that is more than a step behind is not being waited for. */
        if (late >= fmax(least_late_seconds, late_share * step_seconds) && late <= 1.5 * step_seconds) {
            state->ranks[i].late_samples++;
            state->ranks[i].late_seconds += late;
        }
    }
    state->samples++;
}

static void end_window(tg_straggling *state, const int32_t *numbers, tg_straggler *straggler) {
    double step_seconds = (state->last_time - state->began) / (double)(state->last_step - state->first_step);
    *straggler = (tg_straggler){0};
    for (int i = 0; i < state->count; i++) {
        bool was_late = state->ranks[i].late_samples >= late_samples_share * state->samples;
        state->ranks[i].late_windows = was_late ? state->ranks[i].late_windows + 1 : 0;
        double seconds = was_late ? state->ranks[i].late_seconds / state->ranks[i].late_samples : 0;
        if (state->ranks[i].late_windows >= WINDOWS && seconds > straggler->seconds)
            *straggler = (tg_straggler){numbers[i], seconds, fmin(seconds / step_seconds, 1)};
        state->ranks[i].late_samples = 0;
        state->ranks[i].late_seconds = 0;
    }
    state->samples = 0;
    state->began = state->last_time;
    state->first_step = state->last_step;
}

bool tg_straggling_add(tg_straggling *state, const tg_arrival *arrivals, const int32_t *numbers, int count,
                       tg_straggler *straggler) {
    double time = 0;
    for (int i = 0; i < count; i++) {
        if (arrivals[i].step != arrivals[0].step || !(arrivals[i].backward > 0) || arrivals[i].step < 0)
            return false;
        time = fmax(time, arrivals[i].backward);
    }
    if (count < 2 || (count == state->count && arrivals[0].step == state->last_step))
        return false;
    int64_t step = arrivals[0].step;
    if (count == state->count && step > state->last_step) {
        add_sample(state, arrivals, (time - state->last_time) / (double)(step - state->last_step));
    } else {
        memset(state, 0, sizeof *state);
        state->count = count;
        state->began = time;
        state->first_step = step;
    }
    state->last_step = step;
    state->last_time = time;
    if (state->samples < WINDOW_SAMPLES || time - state->began < window_seconds)
        return false;
    end_window(state, numbers, straggler);
    return true;
}
