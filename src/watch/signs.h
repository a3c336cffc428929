/* What a silent job's processes were seen to do, and whether that is a sign of health. Pure. */
#pragma once

#include "os/inspect.h"
#include "watch/hang.h"

typedef enum {
    TG_PART_TRAINER, /* reports progress; in a job where nothing does, every process is one */
    TG_PART_WORKER,  /* of a loader */
    TG_PART_CHILD,   /* any other descendant of a trainer */
    TG_PART_OTHER,   /* a launcher, a shell, or what they started beside the trainer */
} tg_part;

typedef enum {
    TG_BUSY_NO,
    TG_BUSY_UNKNOWN, /* it uses the CPU, but we did not or could not look closer */
    TG_BUSY_SPINNING,
    TG_BUSY_GPU_WAIT,
    TG_BUSY_COMPUTING,
} tg_busy;

/* Changes are since the previous survey of the same silence. */
typedef struct {
    tg_part part;
    tg_thread_activity thread; /* the one that made progress last, else the first */
    tg_busy busy;
    bool stopped, traced;
    bool stack_advanced; /* its Python stack is one not seen before in this silence */
    bool io_advanced;
    bool compiling, debugging; /* by its Python stacks */
    /* It waits for its own threads, and one of those for a child or a pipe; or for a network, a disk or time.
     */
    bool thread_awaits_child, thread_awaits_world;
    /* Only in a job with several ranks. What a rank has started has its number too. */
    int32_t rank;
    tg_phase phase;
    bool awaits_ranks;  /* as far as we can tell */
    bool in_collective; /* and is inside the very call, so that it can do nothing else */
} tg_observation;

typedef struct {
    tg_sign sign;
    const char *why; /* of a doubt or a hold: "it is compiling"; static */
    bool awaits_gpu;
    bool interactive; /* a person is at a prompt */
} tg_finding;

/* `limit_given` is the user's --hang-after, or 0. */
tg_finding tg_signs_read(const tg_observation *processes, int count, tg_phase phase, double limit_given);
/* Reads each rank by its own phase. One that waits for the others may spin or poll, and that is no sign of
 * health. `known` is how many ranks this machine has or had. */
tg_finding tg_signs_read_ranks(const tg_observation *processes, int count, int known, int world_size,
                               double limit_given);
