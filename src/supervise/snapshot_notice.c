/* Save on notice. A signal that only we were sent is kept from the job until it has taken a snapshot. One
 * that has reached it too is put off inside it (os/deferred_signals.h). */
#include "supervise/snapshot_state.h"

bool tg_snapshots_hold_signal(tg_run *run, const tg_input *input, double now) {
    tg_snapshots *self = run->snapshots;
    tg_signal signal = input->signal;
    if (!self || !self->board ||
        (signal != TG_SIGNAL_TERMINATE && signal != TG_SIGNAL_HANGUP && signal != TG_SIGNAL_USER1 &&
         signal != TG_SIGNAL_USER2))
        return false;
    /* Ours again, or a second one from somebody who does not want to wait. */
    if (self->held[signal]) {
        self->held[signal] = false;
        tg_snapshot_board_end_deferral(self->board, now);
        return false;
    }
    bool waits = tg_snapshot_board_notify(self->board, now, !input->shared);
    self->write_asked |= !waits && self->roles.healthy != TG_NO_BUFFER;
    return self->held[signal] = waits && !input->shared;
}

bool tg_snapshots_release_signal(tg_run *run, tg_input *input, double now) {
    const tg_snapshots *self = run->snapshots;
    for (tg_signal signal = 0; self && signal < TG_SIGNAL_COUNT; signal++)
        if (self->held[signal] && !tg_snapshot_board_defers(self->board, now)) {
            *input = (tg_input){.kind = TG_INPUT_SIGNAL, .signal = signal};
            return true;
        }
    return false;
}
