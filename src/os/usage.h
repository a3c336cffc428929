/* How much of the machine is in use. All of this is cheap, but can block on a network file system or on a
 * process that is short of memory, so call it off the event loop. What cannot be read is left as it was. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Unknown, or without a limit, while `limit` is 0. */
typedef struct {
    int64_t used, limit;
} tg_gauge;

/* In bytes, but for files. */
typedef enum {
    TG_GAUGE_MEMORY,         /* the machine's RAM and swap, less what the system could take back */
    TG_GAUGE_COMMIT,         /* what the system has promised, where it keeps to a limit */
    TG_GAUGE_GROUP_MEMORY,   /* of the tightest cgroup */
    TG_GAUGE_PROCESS_MEMORY, /* of the process nearest its own limit: RLIMIT_AS, or a job object's */
    TG_GAUGE_SHARED_MEMORY,
    TG_GAUGE_DISK,  /* that holds the working folder */
    TG_GAUGE_FILES, /* of the process nearest its limit */
    TG_GAUGE_GPU_MEMORY,
    TG_GAUGE_COUNT
} tg_gauge_kind;

/* Returns how full the gauge is, from 0 to 1; 0 when that is unknown. */
static inline double tg_gauge_share(tg_gauge gauge) {
    return gauge.limit > 0 ? (double)gauge.used / (double)gauge.limit : 0;
}

static inline void tg_gauge_keep_fuller(tg_gauge *kept, tg_gauge other) {
    if (other.limit > 0 && tg_gauge_share(other) >= tg_gauge_share(*kept))
        *kept = other;
}

typedef struct {
    bool counted, in_group;
    int64_t kills; /* since some time in the past */
} tg_oom_count;

/* RAM that this process could take before the machine runs out, or it meets a limit. */
typedef struct {
    int64_t bytes;
    int64_t before_swap;  /* how much it could take before the system might start to swap */
    int64_t total;        /* of the machine, or of the group or job that limits us */
    uint64_t swapped_out; /* rises whenever the system swaps, where it counts that */
} tg_spare_memory;

tg_spare_memory tg_usage_spare_memory(void);
/* Memory, commit, the group's memory and shared memory. The group is ours, which the job inherits. */
void tg_usage_of_machine(tg_gauge gauges[TG_GAUGE_COUNT], tg_oom_count *oom);
/* The process's memory and files, each only where it is nearer its limit than the gauge already is.
 * Returns the bytes that are its own: on Linux, resident and not from a file; on Windows, committed. */
int64_t tg_usage_of_process(int64_t pid, tg_gauge gauges[TG_GAUGE_COUNT]);
/* Space that this user cannot have counts as used; so does all of it, once no file can be made. */
void tg_usage_of_disk(const char *folder, tg_gauge *gauge);
/* Reads the CPU's model, which is not cleaned, and is empty when unknown. */
void tg_usage_cpu_model(char *model, size_t size);
