/* Short pieces of work whose answers are known. They are of the kinds that unstable cores get wrong first:
 * compilers and decompressors provoke those, where a steady load on every core does not.
 *
 * Each takes under a millisecond and fits in a core's own cache, so that RAM has little part in it. Its
 * answer is compiled in, and so is not worked out by the core in question. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    TG_WORKLOAD_DECOMPRESSION,
    TG_WORKLOAD_BRANCHES,
    TG_WORKLOAD_HASHING,
    TG_WORKLOAD_VECTORS,
    TG_WORKLOAD_COUNT
} tg_workload;

typedef struct tg_workloads tg_workloads;

/* NULL when memory ran out. */
tg_workloads *tg_workloads_new(void);
void tg_workloads_free(tg_workloads *workloads);
/* Runs a workload and returns its answer. With `flip`, one bit of its input is wrong for this run. */
uint64_t tg_workloads_run(tg_workloads *workloads, tg_workload workload, bool flip);
uint64_t tg_workload_answer(tg_workload workload);
const char *tg_workload_name(tg_workload workload);
