/* Whatever can block or crash runs in a helper: this program again, given a request on its standard input
 * and a deadline. Both ends are one binary, so requests and answers travel as plain structs. */
#pragma once

#include <stdatomic.h>

#include "base/outcome.h"
#include "base/secret_values.h"
#include "os/path.h"
#include "watch/stacks.h"

#define TG_HELPER_COMMAND "--helper"

typedef enum {
    TG_HELPER_TEND,           /* tg_store_request to tg_store_answer */
    TG_HELPER_STACKS,         /* tg_stacks_order to tg_stacks_summary */
    TG_HELPER_DUMP,           /* tg_dump_order to a bool: whether it was written */
    TG_HELPER_GPU,            /* tg_gpu_order to one byte, which comes only if there is no GPU */
    TG_HELPER_CHECK_SNAPSHOT, /* tg_snapshot_order to tg_snapshot_result */
    TG_HELPER_WRITE_SNAPSHOT, /* the same */
    TG_HELPER_FILES,          /* tg_held_request to tg_held_answer */
    TG_HELPER_COUNT
} tg_helper;

enum { TG_STACKS_PROCESSES = 256 };

typedef struct {
    char capture[TG_PATH_MAX], path[TG_PATH_MAX];
    int count;
    tg_stacks_process processes[TG_STACKS_PROCESSES]; /* their labels travel below */
    char labels[TG_STACKS_PROCESSES][32];
    tg_secret_values secrets; /* to leave out of their commands */
} tg_stacks_order;

typedef struct {
    char text[sizeof((tg_outcome *)0)->stuck];
} tg_stacks_summary;

typedef struct {
    int64_t pid;
    tg_fault fault; /* zeros for a hang */
    char path[TG_PATH_MAX];
} tg_dump_order;

typedef struct {
    char board[64]; /* the name of a tg_gpu_board */
} tg_gpu_order;

/* Blocks until the answer, the deadline, or `*stops` has risen by two: the user's second Ctrl-C. Any thread
 * may call it. After a failure the answer is zeros. */
bool tg_helper_call(tg_helper helper, const void *request, void *answer, double seconds,
                    const atomic_int *stops, tg_error *error);
/* The helper's side. Returns whether it answered. */
bool tg_helper_serve(const char *name);
