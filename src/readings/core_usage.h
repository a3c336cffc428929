/* Samples which CPUs an attempt's threads run on, for the machine's history. Only the event loop's thread
 * calls this, but for tg_core_sampler_look. Every function accepts the NULL that a start without memory
 * gives. */
#pragma once

#include "channel/channel.h"
#include "os/cores.h"

typedef struct tg_core_sampler tg_core_sampler;

/* `fenced` is borrowed. */
tg_core_sampler *tg_core_sampler_start(const tg_cpus *fenced);
/* At each tick of the loop: takes what the job noted as it made progress. */
void tg_core_sampler_tick(tg_core_sampler *sampler, const tg_channel *channel, double now);
/* In a task, since it can block: looks at the processes from outside, at a cost that is bounded for each. */
void tg_core_sampler_look(tg_core_sampler *sampler, const int64_t *pids, int count);
/* Once that task has been collected. */
void tg_core_sampler_collect(tg_core_sampler *sampler);
/* Stores what is left, fills in the outcome's core_share, and frees `sampler`. */
void tg_core_sampler_finish(tg_core_sampler *sampler, tg_outcome *outcome);
