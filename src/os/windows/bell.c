/* WaitOnAddress serves only the threads of one process, so the one who waits looks now and then. */
#include "os/bell.h"

#include "os/clock.h"

static const double poll_seconds = 0.025;

void tg_bell_ring(tg_bell *bell) {
    ++*bell;
}

void tg_bell_wait(tg_bell *bell, uint32_t rings, double seconds) {
    for (double until = tg_clock_now() + seconds; *bell == rings && tg_clock_now() < until;)
        tg_clock_sleep(seconds < poll_seconds ? seconds : poll_seconds);
}
