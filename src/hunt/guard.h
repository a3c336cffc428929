/* Gives every trial the checkpoints that the hunt began with, and leaves them so
 * (docs/reference/diagnosis.md). Nothing of the user's is deleted: what a trial saved over one of them, or
 * where the next trial would resume from it, moves into that trial's folder. */
#pragma once

#include "base/error.h"
#include "os/path.h"

/* The caller sets all but the last two fields, and owns the lists (base/words.h). */
typedef struct {
    char hunt_folder[TG_PATH_MAX]; /* from the root */
    char *const *named;            /* --checkpoint, from the root */
    char *const *paths;            /* of the command: hunt/command.h */
    void (*notice)(const char *text);
    char shared[TG_PATH_MAX]; /* becomes a new checkpoint that we left where it is */
    char **told;              /* the paths that we have said we moved */
} tg_guard;

/* Before the first trial: puts back what a hunt that was killed left out of place, and keeps the checkpoints
 * that can be found. */
bool tg_guard_start(tg_guard *guard, tg_error *error);
bool tg_guard_before_trial(tg_guard *guard, tg_error *error);
/* `trained` if the trial showed batches, passes or steps. False when the hunt must not go on. */
bool tg_guard_after_trial(tg_guard *guard, int number, bool trained, tg_error *error);
/* Drops the copy of each file that is as it was. */
void tg_guard_finish(tg_guard *guard);
