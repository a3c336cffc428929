/* How often snapshots are taken and written out, and how much memory they may have. Pure: the caller has the
 * clock. */
#pragma once

#include "channel/snapshot_board.h"
#include "model/history.h"

typedef struct {
    double budget; /* a share of the time */
    tg_failure_rate failures;
    double started, last;    /* when the loop began, and when the last snapshot ended */
    double least_interval;   /* the caller may raise it */
    double sparing_interval; /* spares a disk, unless the job fails often; the caller may set it */
    double steps_per_second; /* the caller may set it */
    double cost, cost_before;
    double debt;   /* seconds spent past the budget */
    bool borrowed; /* the last snapshot came early */
} tg_snapshot_pace;

/* Counts the failures that cost work: those after an attempt's first step. */
tg_failure_rate tg_snapshot_failure_rate(const tg_history *history);
/* Returns whether an attempt ran out of the host's memory or a GPU's. A refusal to pin reads as the second.
 */
bool tg_snapshot_memory_ran_out(const tg_history *history);
tg_snapshot_pace tg_snapshot_pace_start(double budget, tg_failure_rate failures, double now);
/* `saved` says that the job has saved a file since the last snapshot. A resume from before a save has to undo
 * it, so the next snapshot may then be borrowed. */
bool tg_snapshot_pace_is_due(const tg_snapshot_pace *pace, double now, bool saved);
/* Charges the pace for a snapshot. `cost` will recur with every snapshot, and `once` will not. */
void tg_snapshot_pace_charge(tg_snapshot_pace *pace, double now, double cost, double once);

/* Seconds between write-outs by the supervisor, given how long the last one took; and between the
 * job's own. */
double tg_snapshot_write_interval(uint64_t size, double last_took);
double tg_snapshot_disk_interval(uint64_t size);
/* Seconds for which the write-out of a resume point leaves the cores and the disk to the job's start. That is
 * about as long as the write itself takes. */
double tg_snapshot_restart_seconds(uint64_t size);

/* `held` is what snapshots have now, which the gauges count as used; `wanted` is what they would
 * then have. */
bool tg_snapshot_memory_allows(const tg_gauge gauges[TG_GAUGE_COUNT], uint64_t held, uint64_t wanted);
bool tg_snapshot_memory_is_short(const tg_gauge gauges[TG_GAUGE_COUNT], uint64_t held);
