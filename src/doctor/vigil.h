/* Tells a child that hangs from one that is merely not being run. Pure.
 *
 * A child beats after each small piece of work. One that uses CPU time and does not beat is spinning. One
 * that sleeps and does not beat is stuck. One that is stopped, or waits for a CPU, is neither. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum { TG_VIGIL_WAIT, TG_VIGIL_SPINNING, TG_VIGIL_STUCK, TG_VIGIL_NOT_RUNNING } tg_vigil_answer;

typedef struct {
    double seconds; /* since the last look */
    uint64_t beats;
    double cpu_seconds;
    bool asleep;
} tg_vigil_look;

/* Zero it, then set both limits. */
typedef struct {
    double spin_limit, silence_limit;
    tg_vigil_look last;
    double spun, slept, silent;
} tg_vigil;

tg_vigil_answer tg_vigil_feed(tg_vigil *vigil, const tg_vigil_look *look);
