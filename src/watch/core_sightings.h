/* Where an attempt's threads have been seen running, each by itself: the scheduler may keep one busy thread
 * on its favourite core while a pool spreads over all the others. Pure, and of a bounded size. */
#pragma once

#include "model/past.h"

typedef struct {
    int64_t thread;
    int cpu;
    bool is_main; /* as tg_host_core_usage has it */
    double time;
    double span; /* the most seconds that it may stand for; it never covers those before the last one */
} tg_sighting;

typedef struct tg_sightings tg_sightings;

/* `cores` must outlive it. NULL when memory has run out. The caller frees it. */
tg_sightings *tg_sightings_new(const tg_cores *cores);
void tg_sightings_add(tg_sightings *sightings, const tg_sighting *sighting);
/* The share of a thread's time that it spent on the core of `cpu`, given that it is there now. It errs on the
 * high side, and is 1 when nothing was seen. */
double tg_sightings_share(const tg_sightings *sightings, int64_t thread, int cpu);
/* The totals, which the caller may zero once it has stored them. */
tg_host_core_usage *tg_sightings_exposure(tg_sightings *sightings);
