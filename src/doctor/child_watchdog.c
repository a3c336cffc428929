#include "doctor/child_watchdog.h"

#include <math.h>

tg_child_watchdog_answer tg_child_watchdog_feed(tg_child_watchdog *vigil,
                                                const tg_child_watchdog_look *look) {
    if (look->beats != vigil->last.beats) {
        vigil->spun = vigil->slept = vigil->silent = 0;
    } else {
        /* A virtual machine that was paused can charge the whole pause to whatever was running. */
        vigil->spun += fmax(0, fmin(look->cpu_seconds - vigil->last.cpu_seconds, 2 * look->seconds));
        vigil->slept += look->asleep ? look->seconds : 0;
        vigil->silent += look->seconds;
    }
    vigil->last = *look;
    if (vigil->spun >= vigil->spin_limit)
        return TG_CHILD_WATCHDOG_SPINNING;
    if (vigil->silent < vigil->silence_limit)
        return TG_CHILD_WATCHDOG_WAIT;
    return vigil->slept + vigil->spun > 0.9 * vigil->silent ? TG_CHILD_WATCHDOG_STUCK
                                                            : TG_CHILD_WATCHDOG_NOT_RUNNING;
}
