#include "report/pace.h"

#include <string.h>

static const double window_seconds = 30;

void tg_pace_note(tg_pace *pace, int attempt, int64_t step, double now) {
    /* The first look is no mark: nothing says how long the job had been at that step. */
    if (attempt != pace->attempt || step < pace->step || pace->step < 0)
        *pace = (tg_pace){.attempt = attempt, .step = step, .moved = now};
    if (step == pace->step)
        return;
    pace->step = step;
    pace->moved = now;
    while (pace->count == TG_PACE_MARKS || (pace->count > 1 && now - pace->marks[1].time > window_seconds))
        memmove(pace->marks, pace->marks + 1, (size_t)--pace->count * sizeof *pace->marks);
    pace->marks[pace->count].time = now;
    pace->marks[pace->count++].step = step;
}

double tg_pace_steps_per_second(const tg_pace *pace) {
    double seconds = pace->moved - pace->marks[0].time;
    return pace->count > 1 && seconds > 0 ? (double)(pace->step - pace->marks[0].step) / seconds : 0;
}
