/* Carries a hunt to its end: trial after trial, until each variant has had its runs or the user stops it. */
#pragma once

#include "hunt/hunt.h"

typedef struct {
    void (*notice)(const char *text);
    void (*progress)(const tg_hunt *hunt); /* after each trial that counts */
} tg_hunt_listener;

/* `hunt` holds the settings and variants, and is left with the trials, those already in `folder` included,
 * and its state. `command` is the real one. Call it once in a process, before any thread is started. False if
 * the hunt could not begin. */
bool tg_hunt_drive(tg_hunt *hunt, const char *folder, char *const *command, const tg_hunt_listener *listener,
                   tg_error *error);
