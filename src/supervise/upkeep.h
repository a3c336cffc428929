/* The run folder's slow chores, kept off the event loop: flushing the journal, and tending the store. They
 * keep `run->newest` up to date. */
#pragma once

#include "supervise/run.h"

typedef enum {
    TG_UPKEEP_RESTORE, /* get ready for another attempt */
    TG_UPKEEP_DISOWN,  /* the same, after one that started over */
    TG_UPKEEP_FINISH,  /* the run has finished */
} tg_upkeep;

/* While an attempt runs; call it on every turn of the loop. */
void tg_upkeep_turn(tg_run *run, double now);
/* While none does. It blocks. */
bool tg_upkeep_settle(tg_run *run, tg_upkeep purpose, tg_error *error);
/* With several nodes, one settles for all. Before that, each waits for its own chores to end; and afterwards
 * the rest follow. */
void tg_upkeep_pause(tg_run *run);
void tg_upkeep_follow(tg_run *run, const tg_resume_point *from);
/* Tells the user what settling found; apart, so that the attempt's end can be told first. */
void tg_upkeep_announce(tg_run *run);
