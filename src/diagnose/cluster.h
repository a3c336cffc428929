/* Do a machine's crashes cluster on one physical core, beyond what the time spent there explains? Pure.
 *
 * For each core we keep a bet that it is at fault. A crash there multiplies the stake by about one over the
 * chance that a bug would have struck there, and a crash elsewhere shrinks it. On a healthy machine no such
 * bet gains on average, so by Ville's inequality their sum over the cores reaches 100 with a chance of at
 * most 1%, however often it is looked at. */
#pragma once

#include "model/past.h"

/* How long a crash is remembered, in seconds. */
#define TG_CLUSTER_MEMORY (30 * 24 * 3600.0)

typedef struct {
    bool accused;
    int core;        /* with the most against it; -1 when no crash counts against any */
    int here, total; /* crashes that count: on that core, and on any */
    double chance;   /* the mean of the former's */
    double odds;     /* against a healthy machine's showing this much on any of its cores */
} tg_cluster;

/* The chance for a crash on `cpu`: the largest of the faulting thread's own share of that core (0 if unknown)
 * and the core's shares in `history`, among the CPUs that the job was allowed. */
double tg_cluster_chance(const tg_cores *cores, const tg_cpus *allowed, int cpu, double thread_share,
                         const tg_host_core_usage *history);
/* `past` is newest first. A `fenced` core is passed over, since its record would hide a second bad one. That,
 * and `cleared` (as in tg_fences), may be NULL. */
tg_cluster tg_cluster_find(const tg_past_failure *past, int count, const tg_cpus *fenced,
                           const double *cleared, double now);
/* Whether the same instruction has faulted on another core, which makes it a bug. */
bool tg_cluster_is_bug(const tg_past_failure *failure, const tg_past_failure *past, int count);
/* "5 of 6 crashes, each at a new place, struck on core 4, which had at most about 12% of ..." */
void tg_cluster_describe(tg_text *text, const tg_cluster *cluster, const tg_cores *cores);
