/* One visit to one logical CPU, in a child of its own, so that what a bad core damages cannot be blamed on
 * the next. It ends at the first wrong answer. */
#pragma once

#include "doctor/child.h"
#include "doctor/workloads.h"

typedef struct {
    tg_child_shared head;
    int cpu;
    bool in_bursts; /* a core boosts highest as it wakes; else it works on, and heats up */

    uint64_t right; /* answers */
    bool erred;
    tg_workload workload; /* the last that was begun */
    uint64_t answer;
} tg_core_shared;

void tg_core_child_work(tg_child_shared *head);
