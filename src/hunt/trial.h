/* One trial of a hunt. A process can supervise only one run, so each trial has its own: this program again,
 * as
 *
 *     trainguard --trial PATIENCE SILENCE... [OPTIONS OF RUN] -- COMMAND...
 *
 * with one silence for each phase (model/history.h). Both ends are one binary, so that is no public
 * interface. */
#pragma once

#include "hunt/hunt.h"
#include "loop/queue.h"
#include "os/file.h"

#define TG_TRIAL_COMMAND "--trial"

typedef struct {
    const tg_hunt *hunt;
    char *const *command; /* the real one, which the hunt holds only masked */
    const char *folder;   /* the trial's */
    int number, variant;
    tg_file lock; /* the hunt's */
} tg_hunt_order;

typedef struct {
    tg_hunt_trial trial;
    tg_hunt_failure failure; /* unless it finished */
    bool stopped; /* the hunt was asked to stop, and then the trial counts only if it came to its own end */
    tg_signal stop;
    bool counts;
    bool trained;          /* it showed batches, passes or steps */
    int start_code;        /* 126 or 127 if it looks as if the command cannot start; else 0 */
    bool surely_unstarted; /* no process came of it */
} tg_hunt_result;

/* Blocks until the trial and all its processes have ended. False for a failure of our own. */
bool tg_hunt_run_trial(const tg_hunt_order *order, tg_hunt_result *result, tg_error *error);
/* The trial's side: takes its own words from the start of `arguments`, and returns the rest, or NULL. */
char **tg_hunt_read_settings(char **arguments, tg_hunt_settings *settings);
