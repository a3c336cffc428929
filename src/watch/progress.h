/* The job's progress as a whole, from its processes' slots. */
#pragma once

#include "watch/failures.h"
#include "watch/roster.h"

/* Zero it to start. */
typedef struct {
    bool attached; /* some process has loaded the in-job layer */
    bool reported; /* one of them has reported a batch, a pass or a step */
    bool training; /* such a one is alive */
    bool stepping; /* one that has made steps is alive */
    bool exiting;  /* with no trainer alive: a process is past the end of its script */
    tg_phase phase;
    bool failing; /* in TG_PHASE_EXIT: the script ended with an error */
    int64_t step;
    uint64_t steps;   /* made in this attempt */
    double last_look; /* by the wall clock */
    struct {
        int64_t pid;
        uint64_t beats, steps;
        double first_seen, last_alive;
    } seen[TG_CHANNEL_SLOTS];
    tg_roster roster;
    tg_failures failures;
} tg_overall_progress;

/* Returns whether there was progress since the last call. It frees the slot of a lone trainer that has ended,
 * and with `reap` those of all processes that have. */
bool tg_progress_update(tg_overall_progress *overall, tg_channel *channel, bool reap);
