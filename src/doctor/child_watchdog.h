/* Tells a child that hangs from one that is merely not being run. Pure.
 *
 * A child beats after each small piece of work. One that uses CPU time and does not beat is spinning. One
 * that sleeps and does not beat is stuck. One that is stopped, or waits for a CPU, is neither. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    TG_CHILD_WATCHDOG_WAIT,
    TG_CHILD_WATCHDOG_SPINNING,
    TG_CHILD_WATCHDOG_STUCK,
    TG_CHILD_WATCHDOG_NOT_RUNNING
} tg_child_watchdog_answer;

typedef struct {
    double seconds; /* since the last look */
    uint64_t beats;
    double cpu_seconds;
    bool asleep;
} tg_child_watchdog_look;

/* Zero it, then set both limits. */
typedef struct {
    double spin_limit, silence_limit;
    tg_child_watchdog_look last;
    double spun, slept, silent;
} tg_child_watchdog;

tg_child_watchdog_answer tg_child_watchdog_feed(tg_child_watchdog *watchdog,
                                                const tg_child_watchdog_look *look);
