/* Gathers an attempt's readings (model/readings.h) while it runs. Only the event loop's thread calls this,
 * and every function accepts the NULL that tg_gather_start gives when memory has run out. */
#pragma once

#include "channel/channel.h"
#include "os/tree.h"
#include "supervise/run.h"

typedef struct tg_gather tg_gather;

/* Before the job starts. */
tg_gather *tg_gather_start(tg_run *run);
void tg_gather_turn(tg_gather *gather, const tg_tree *tree, const tg_channel *channel, double now);
tg_sign tg_gather_gpu_sign(const tg_gather *gather, bool awaited);
/* Sees each event from the job. */
void tg_gather_event(tg_gather *gather, const tg_event *event, double now);
/* Once the outcome's ending is known, and before the tree is freed. Fills in its readings, and frees
 * `gather`.
 */
void tg_gather_finish(tg_gather *gather, tg_outcome *outcome);
