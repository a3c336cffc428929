/* Keeps the job off the cores that are fenced, for good or on trial (docs/hardware.md). The ladder runs the
 * trial; this proposes it, carries it out, and remembers what came of it. */
#pragma once

#include "model/past.h"
#include "os/tree.h"
#include "supervise/run.h"

#define TG_FENCE_REMEDY "fence-core"

/* Before an attempt: withdraws a confirmed trial whose fence has since been lifted or forgotten. */
void tg_fencing_prepare(tg_run *run);
/* Fills in the request's avoided cores, which the run owns. */
void tg_fencing_apply(tg_run *run, tg_tree_request *request);
/* For the attempt that has just failed: gives its failure's fault a core and a chance. */
void tg_fencing_place(const tg_run *run, tg_past_failure *failure);
/* Then weighs the machine's crashes, newest first, and perhaps amends the verdict and offers a fence. */
void tg_fencing_weigh(tg_run *run, const tg_past_failure *failure, const tg_past_failure *past, int count);
/* Offers to fence the core of `cpu`, unless it is fenced or is the last. */
void tg_fencing_offer(tg_run *run, int cpu);
/* Sees each change of any remedy's trial. */
void tg_fencing_follow(tg_run *run, const tg_trial *trial);
/* Whether it is a fence around a core of another node. Ours of that number is sound. */
bool tg_fencing_is_elsewhere(const tg_history *history, const tg_trial *trial);
