/* Knows the run's newest resume point. It has a helper bring the store of generations up to date, off the
 * event loop, and weighs that against the snapshot in memory. */
#pragma once

#include "loop/context.h"
#include "process/helper.h"
#include "restart/snapshots.h"

extern const tg_helper tg_store_helper;

typedef struct tg_checkpoints tg_checkpoints;

typedef enum {
    TG_AFTER_FAILURE,     /* get ready for another attempt */
    TG_IN_A_HURRY,        /* the same, but verifying that it has no need of waits until it trains */
    TG_AFTER_FRESH_START, /* the same, after an attempt that started over, whose saves must not count */
    TG_AFTER_FINISH,      /* the run has finished */
} tg_store_occasion;

/* It borrows both. Returns NULL when memory has run out. */
tg_checkpoints *tg_checkpoints_open(const tg_context *run, tg_snapshots *snapshots);
/* The pointer stays valid, and follows each change. */
const tg_resume_point *tg_checkpoints_newest(const tg_checkpoints *checkpoints);
/* So do these: the job's own newest checkpoint, and our newest state of a loop that we followed unasked. */
const tg_resume_point *tg_checkpoints_own(const tg_checkpoints *checkpoints);
const tg_resume_point *tg_checkpoints_of_script(const tg_checkpoints *checkpoints);

/* Call it on every tick of an attempt, and once after the last. */
void tg_checkpoints_tick(tg_checkpoints *checkpoints, const tg_attempt_context *attempt, double now);
/* Keeps the state from before `calm_step`, unless that is 0. For a new `jump`, keeps the state from before it
 * for good, and announces both. */
void tg_checkpoints_follow_loss(tg_checkpoints *checkpoints, int64_t calm_step, const tg_jump *jump);
/* Between attempts: checks the store, and puts the newest sound checkpoint in its place. It blocks. */
bool tg_checkpoints_restore(tg_checkpoints *checkpoints, tg_store_occasion occasion, tg_error *error);
/* No attempt follows, so this does at once what a hurry has put off. */
void tg_checkpoints_catch_up(tg_checkpoints *checkpoints);
/* Tells the user what that found. It is apart so that the attempt's end can be told first. */
void tg_checkpoints_announce(tg_checkpoints *checkpoints);

/* With several nodes, one restores for all. Before that, each ends its own work on the store here. */
void tg_checkpoints_pause(tg_checkpoints *checkpoints);
/* Takes the resume point from another node, which has `restored` it or only seen it saved. */
void tg_checkpoints_adopt(tg_checkpoints *checkpoints, const tg_resume_point *point, bool restored);
