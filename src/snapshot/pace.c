#include "snapshot/pace.h"

#include <math.h>
#include <stddef.h>

#include "base/compiler.h"

/* The rest of the budget is for what we cannot time: cold caches, a GPU's drained queue, supervision. */
static const double share_spent = 0.7, least_spent = 0.25;
static const double hooks_per_step = 70e-6; /* seconds, as bench/supervisor.py measures them */
static const double most_spent = 0.1;       /* of the time, however often the job fails */
static const double wearing_speed = 2e6;    /* bytes a second that the disk is to bear */
static const double usual_disk_speed = 4e8;
static const double longest_unwritten = 600;

/* The first snapshot runs cold code, and takes this many times as long as the rest. */
static const double first_snapshot = 4;

tg_failure_rate tg_snapshot_failure_rate(const tg_history *history) {
    tg_failure_rate rate = {0};
    for (int at = 0; at < history->attempt_count; at++) {
        const tg_attempt *attempt = &history->attempts[at];
        const tg_outcome *outcome = &attempt->outcome;
        bool failed = tg_outcome_is_failure(outcome);
        rate.count += failed && outcome->last_step > 0 && outcome->last_step > attempt->from_step;
        rate.seconds += fmax(0, outcome->seconds - outcome->silent_seconds);
    }
    return rate;
}

bool tg_snapshot_memory_ran_out(const tg_history *history) {
    for (int at = 0; at < history->attempt_count; at++) {
        tg_cause cause = history->attempts[at].verdict.cause;
        if (cause == TG_CAUSE_RESOURCE_GPU_MEMORY || cause == TG_CAUSE_RESOURCE_HOST_MEMORY)
            return true;
    }
    return false;
}

tg_snapshot_pace tg_snapshot_pace_start(double budget, tg_failure_rate failures, double now) {
    return (tg_snapshot_pace){.budget = budget,
                              .failures = failures,
                              .started = now,
                              .last = now,
                              .least_interval = failures.count ? 0.5 : 1};
}

/* Young's rule: snapshots and lost work together cost least at this interval. The time between failures
 * grows while the job stays up, so the budget soon holds again. */
static double interval_for_failures(const tg_snapshot_pace *pace, double cost) {
    if (!pace->failures.count)
        return INFINITY;
    double between = (pace->failures.seconds + pace->last - pace->started) / pace->failures.count;
    return fmax(sqrt(2 * cost * between), cost / most_spent);
}

/* Where steps are short, the hooks that watch them take much of the budget. */
static double share_left(const tg_snapshot_pace *pace) {
    double after_hooks = 0.9 * pace->budget - hooks_per_step * pace->steps_per_second;
    return fmin(share_spent * pace->budget, fmax(least_spent * pace->budget, after_hooks));
}

/* One slow snapshot, on a busy machine, goes into the debt and not into the pace. */
static double interval(const tg_snapshot_pace *pace) {
    double cost = fmin(pace->cost, pace->cost_before);
    double for_budget = fmax(pace->sparing_interval, (cost + fmin(cost, pace->debt)) / share_left(pace));
    return fmax(pace->least_interval, fmin(for_budget, interval_for_failures(pace, cost)));
}

bool tg_snapshot_pace_is_due(const tg_snapshot_pace *pace, double now, bool saved) {
    return now - pace->last >= interval(pace) || (saved && !pace->borrowed);
}

void tg_snapshot_pace_charge(tg_snapshot_pace *pace, double now, double cost, double once) {
    pace->borrowed = now - pace->last < interval(pace);
    pace->debt = fmax(0, pace->debt + cost + once - share_left(pace) * (now - pace->last));
    pace->cost_before = pace->cost > 0 ? pace->cost : cost / first_snapshot;
    pace->cost = cost;
    pace->last = now;
}

double tg_snapshot_disk_interval(uint64_t size) {
    return fmin(fmax(5, (double)size / wearing_speed), longest_unwritten);
}

double tg_snapshot_write_interval(uint64_t size, double last_took) {
    return fmax(fmax(60, tg_snapshot_disk_interval(size)), 10 * last_took);
}

double tg_snapshot_restart_seconds(uint64_t size) {
    return 1 + (double)size / usual_disk_speed;
}

static const tg_gauge_kind memories[] = {TG_GAUGE_MEMORY, TG_GAUGE_COMMIT, TG_GAUGE_GROUP_MEMORY,
                                         TG_GAUGE_PROCESS_MEMORY};

bool tg_snapshot_memory_allows(const tg_gauge gauges[TG_GAUGE_COUNT], uint64_t held, uint64_t wanted) {
    for (size_t at = 0; at < TG_COUNT(memories); at++) {
        tg_gauge gauge = gauges[memories[at]];
        if (gauge.limit > 0 && (double)wanted > ((double)(gauge.limit - gauge.used) + (double)held) / 2)
            return false;
    }
    return true;
}

/* Giving up a few megabytes would save nobody. */
bool tg_snapshot_memory_is_short(const tg_gauge gauges[TG_GAUGE_COUNT], uint64_t held) {
    for (size_t at = 0; at < TG_COUNT(memories); at++) {
        tg_gauge gauge = gauges[memories[at]];
        if (gauge.limit > 0 && held &&
            ((double)(gauge.limit - gauge.used) < (double)held / 2 ||
             (tg_gauge_share(gauge) > 0.95 && (double)held > (double)gauge.limit / 100)))
            return true;
    }
    return false;
}
