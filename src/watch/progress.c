#include "watch/progress.h"

#include "os/clock.h"
#include "os/ending.h"

static void note_end(tg_roster *roster, tg_process process, double now) {
    tg_member *member = tg_roster_find(roster, process.pid);
    tg_exit exit;
    if (member)
        tg_roster_end(roster, member, tg_ending_find(process, &exit) ? &exit : NULL, now);
}

bool tg_progress_update(tg_overall_progress *pulse, tg_channel *channel, bool reap) {
    bool progressed = false;
    double now = tg_clock_wall();
    pulse->training = pulse->stepping = pulse->exiting = false;
    for (int slot = 0, count = tg_channel_slot_count(channel); slot < count; slot++) {
        /* In this order, so that a process's last progress is read before its slot goes. */
        tg_progress progress;
        if (!tg_channel_read_slot(channel, slot, &progress))
            continue;
        bool ended = reap && !tg_process_is_alive(progress.process);
        tg_channel_read_slot(channel, slot, &progress);

        pulse->attached = true;
        bool is_trainer = tg_progress_is_trainer(&progress);
        if (is_trainer &&
            (progress.beats != pulse->seen[slot].beats || progress.process.pid != pulse->seen[slot].pid)) {
            /* One rank's exit is not the job's while another works on. */
            if (!progressed || progress.phase != TG_PHASE_EXIT) {
                pulse->phase = (tg_phase)progress.phase;
                pulse->failing = progress.phase == TG_PHASE_EXIT && progress.exit_code != 0;
            }
            if (progress.steps && (!pulse->steps || progress.step > pulse->step))
                pulse->step = progress.step;
            pulse->steps = progress.steps > pulse->steps ? progress.steps : pulse->steps;
            pulse->reported = progressed = true;
        }
        pulse->seen[slot].pid = progress.process.pid;
        pulse->seen[slot].beats = progress.beats;
        tg_roster_see(&pulse->roster, &progress, now);
        if (ended) {
            note_end(&pulse->roster, progress.process, now);
            tg_channel_free_slot(channel, slot);
            continue;
        }
        pulse->training |= is_trainer;
        pulse->stepping |= progress.steps > 0;
        pulse->exiting |= progress.phase == TG_PHASE_EXIT;
    }
    pulse->exiting &= !pulse->training;
    if (progressed && pulse->roster.world_size > 1) {
        pulse->phase = tg_roster_phase(&pulse->roster, pulse->phase);
        pulse->failing &= pulse->phase == TG_PHASE_EXIT;
    }
    return progressed;
}
