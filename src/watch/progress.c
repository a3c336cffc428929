#include "watch/progress.h"

#include "os/clock.h"
#include "os/ending.h"

static void note_end(tg_roster *roster, tg_process process, double now) {
    tg_member *member = tg_roster_find(roster, process.pid);
    tg_exit exit;
    if (member)
        tg_roster_end(roster, member, tg_ending_find(process, &exit) ? &exit : NULL, now);
}

static tg_process_change find_change(tg_overall_progress *self, int slot, const tg_progress *progress,
                                     double now) {
    bool is_new = self->seen[slot].pid != progress->process.pid;
    if (is_new) {
        self->seen[slot].pid = progress->process.pid;
        self->seen[slot].steps = 0;
        self->seen[slot].first_seen = now;
        self->seen[slot].last_alive = self->last_look;
    }
    tg_process_change change = {.first_seen = self->seen[slot].first_seen,
                                .last_alive = self->seen[slot].last_alive,
                                .new_steps = progress->steps - self->seen[slot].steps,
                                .has_moved = tg_progress_is_trainer(progress) &&
                                             (is_new || progress->beats != self->seen[slot].beats)};
    self->seen[slot].beats = progress->beats;
    self->seen[slot].steps = progress->steps;
    return change;
}

static void take_move(tg_overall_progress *self, const tg_progress *progress, bool is_first) {
    /* One rank's exit is not the job's while another works on. */
    if (is_first || progress->phase != TG_PHASE_EXIT) {
        self->phase = (tg_phase)progress->phase;
        self->failing = progress->phase == TG_PHASE_EXIT && tg_progress_exit_code(progress) != 0;
    }
    if (progress->steps && (!self->steps || progress->step > self->step))
        self->step = progress->step;
    self->steps = progress->steps > self->steps ? progress->steps : self->steps;
    self->reported = true;
}

static bool has_new_process(const tg_overall_progress *self, const tg_channel *channel) {
    tg_progress progress;
    for (int slot = 0; slot < tg_channel_slot_count(channel); slot++)
        if (tg_channel_read_slot(channel, slot, &progress) && progress.process.pid != self->seen[slot].pid &&
            progress.role == TG_ROLE_PROCESS)
            return true;
    return false;
}

bool tg_progress_update(tg_overall_progress *self, tg_channel *channel, bool reap) {
    bool progressed = false;
    double now = tg_clock_wall();
    self->training = self->stepping = self->exiting = false;
    reap |= has_new_process(self, channel); /* it may have been started because another has ended */
    for (int slot = 0, count = tg_channel_slot_count(channel); slot < count; slot++) {
        tg_progress progress;
        if (!tg_channel_read_slot(channel, slot, &progress))
            continue;
        /* A parent reacts to its trainer's death within a second, and we need to know which came first. */
        bool is_watched = progress.is_nested && progress.world_size < 2 && progress.steps;
        bool is_gone = (reap || is_watched) && !tg_process_is_alive(progress.process);
        /* Again, so that a process's last progress is read before its slot goes. */
        tg_channel_read_slot(channel, slot, &progress);

        self->attached = true;
        tg_process_change change = find_change(self, slot, &progress, now);
        change.is_gone = is_gone;
        if (change.has_moved)
            take_move(self, &progress, !progressed);
        progressed |= change.has_moved;
        tg_roster_see(&self->roster, &progress, now);
        if (!self->roster.closed)
            tg_failures_see(&self->failures, &progress, &change, now);
        if (is_gone) {
            note_end(&self->roster, progress.process, now);
            tg_channel_free_slot(channel, slot);
            continue;
        }
        if (reap || is_watched || change.has_moved)
            self->seen[slot].last_alive = now;
        self->training |= tg_progress_is_trainer(&progress);
        self->stepping |= progress.steps > 0;
        self->exiting |= progress.phase == TG_PHASE_EXIT;
    }
    self->last_look = now;
    self->exiting &= !self->training;
    if (progressed && self->roster.world_size > 1) {
        self->phase = tg_roster_phase(&self->roster, self->phase);
        self->failing &= self->phase == TG_PHASE_EXIT;
    }
    return progressed;
}
