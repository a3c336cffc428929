/* A remedy that the supervisor carries out once, between two attempts. */
#pragma once

#include "base/text.h"
#include "supervise/run.h"

typedef enum { TG_ACTED_DONE, TG_ACTED_IN_VAIN, TG_ACTED_STOPPED } tg_acted;

/* It adds what it found to `detail`, and sets `stop` when the user has asked for that. */
typedef tg_acted tg_remedy_action(tg_run *run, tg_text *detail, tg_signal *stop);

/* How long to wait: --wait-limit, or else the usual. */
static inline double tg_action_limit(const tg_run *run, double usual) {
    return run->history->settings.wait_limit > 0 ? run->history->settings.wait_limit : usual;
}
