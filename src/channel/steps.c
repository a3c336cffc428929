/* The channel's ring of step records. Each place holds the number of its record, from 1, and 0 while it is
 * being filled. A reader that sees the same number before and after its copy has a whole record. */
#include "channel/channel.h"
#include "os/clock.h"

static const double poll_seconds = 0.001;
enum { POLLS_FOR_VERDICT = 10000 };

void tg_channel_send_step(tg_channel *channel, const tg_step *step, bool wait) {
    tg_step_ring *ring = &channel->block->steps;
    uint64_t number = ++ring->sent, place = number % TG_CHANNEL_STEPS;
    ring->places[place].number = 0;
    atomic_thread_fence(memory_order_release);
    ring->places[place].step = *step;
    ring->places[place].number = number;
    if (wait && ring->is_judging)
        tg_bell_ring(&channel->block->bell);
    for (int poll = 0; wait && poll < POLLS_FOR_VERDICT && ring->is_judging && ring->judged < number; poll++)
        tg_clock_sleep(poll_seconds);
}

bool tg_channel_receive_step(const tg_channel *channel, uint64_t *taken, tg_step *step) {
    const tg_step_ring *ring = &channel->block->steps;
    uint64_t sent = ring->sent;
    if (sent > TG_CHANNEL_STEPS && *taken < sent - TG_CHANNEL_STEPS)
        *taken = sent - TG_CHANNEL_STEPS;
    while (*taken < sent) {
        uint64_t number = *taken + 1, place = number % TG_CHANNEL_STEPS;
        bool whole = ring->places[place].number == number;
        *step = ring->places[place].step;
        atomic_thread_fence(memory_order_acquire);
        whole = whole && ring->places[place].number == number;
        if (!whole && number == sent)
            return false; /* it is still being filled */
        *taken = number;
        if (whole)
            return true;
    }
    return false;
}
