/* Keeps a restart the same job: the same code, configuration, variables and standard input. A hunt's trial
 * has no tg_inputs, so all of these accept NULL. */
#pragma once

#include "loop/context.h"

typedef struct tg_inputs tg_inputs;

tg_inputs *tg_inputs_open(const tg_context *run);
/* Call it just before each attempt. It may add a doubt to the plan. Returns false, with the plan's reason,
 * when the attempt would be another job. */
bool tg_inputs_prepare(tg_inputs *inputs, tg_plan *plan, bool automatic);
/* Adds the variables that the job needs, and may replace its arguments. Returns false without memory. */
bool tg_inputs_launch(const tg_inputs *inputs, char ***arguments, char ***variables);
/* Stores what the job has read. */
void tg_inputs_tick(tg_inputs *inputs, bool stepping, double now);
/* Stores the rest, or removes all if the run has finished. */
void tg_inputs_close(tg_inputs *inputs, bool finished);
