/* The warm standby: the next attempt's Python, started early. It stops before it reads the script, imports
 * what this attempt imported, and waits. Each Python that trains, or that has started one which does, gets
 * its own (channel/standby.h). They are all in one tree, which takes over whole or not at all. */
#pragma once

#include "channel/channel.h"
#include "channel/standby.h"
#include "loop/context.h"

typedef struct tg_standby tg_standby;

/* NULL when memory has run out, or when the run is to have none. The rest accept NULL. */
tg_standby *tg_standby_open(const tg_context *run);
void tg_standby_close(tg_standby *standby);

/* Adds what lets an attempt record its imports. False when memory has run out. */
bool tg_standby_variables(const tg_standby *standby, char ***variables);
/* Call before each attempt, with the request that would start it cold. If the standby was started just so, it
 * becomes that attempt: its tree is returned, reports to the queue, and has `*output`. Else NULL. */
tg_tree *tg_standby_take_over(tg_standby *standby, const tg_tree_request *request, tg_channel *channel,
                              tg_output **output);
/* While an attempt runs: starts one when that is worth it, and ends it when memory gets short. */
void tg_standby_tick(tg_standby *standby, const tg_channel *channel, bool stepping, double now);
/* Whether some Python of the attempt that took over has started cold after all. */
bool tg_standby_went_cold(const tg_standby *standby);
