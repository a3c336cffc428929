/* Keeps a restart the same job: the same code, configuration and variables (docs/restarts.md). For this
 * folder alone, and the event loop's thread. */
#pragma once

#include "supervise/run.h"

/* Call just before each attempt. It may add a doubt to the plan. False, with the plan's reason, when the
 * attempt would be another job. */
bool tg_inputs_prepare(tg_run *run, tg_plan *plan, bool automatic);
/* Adds the variables that the job needs, and may replace its arguments. False when memory has run out. */
bool tg_inputs_launch(const tg_run *run, char ***arguments, char ***variables);
/* While an attempt runs: stores what the job has read. */
void tg_inputs_turn(tg_run *run, bool stepping, double now);
/* Stores the rest, or removes all if the run has finished. */
void tg_inputs_close(tg_run *run, bool finished);
