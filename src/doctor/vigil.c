#include "doctor/vigil.h"

#include <math.h>

tg_vigil_answer tg_vigil_feed(tg_vigil *vigil, const tg_vigil_look *look) {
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
        return TG_VIGIL_SPINNING;
    if (vigil->silent < vigil->silence_limit)
        return TG_VIGIL_WAIT;
    return vigil->slept + vigil->spun > 0.9 * vigil->silent ? TG_VIGIL_STUCK : TG_VIGIL_NOT_RUNNING;
}
