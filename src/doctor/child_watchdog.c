#include "doctor/child_watchdog.h"

#include <math.h>

tg_child_watchdog_answer tg_child_watchdog_feed(tg_child_watchdog *watchdog,
                                                const tg_child_watchdog_look *look) {
    if (look->beats != watchdog->last.beats) {
        watchdog->spun = watchdog->slept = watchdog->silent = 0;
    } else {
        /* A virtual machine that was paused can charge the whole pause to whatever was running. */
        watchdog->spun += fmax(0, fmin(look->cpu_seconds - watchdog->last.cpu_seconds, 2 * look->seconds));
        watchdog->slept += look->asleep ? look->seconds : 0;
        watchdog->silent += look->seconds;
    }
    watchdog->last = *look;
    if (watchdog->spun >= watchdog->spin_limit)
        return TG_CHILD_WATCHDOG_SPINNING;
    if (watchdog->silent < watchdog->silence_limit)
        return TG_CHILD_WATCHDOG_WAIT;
    return watchdog->slept + watchdog->spun > 0.9 * watchdog->silent ? TG_CHILD_WATCHDOG_STUCK
                                                                     : TG_CHILD_WATCHDOG_NOT_RUNNING;
}
