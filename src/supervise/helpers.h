#pragma once

#include "base/secret_values.h"
#include "model/outcome.h"
#include "os/path.h"
#include "process/helper.h"
#include "watch/stacks.h"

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

extern const tg_helper tg_store_helper, tg_stacks_helper, tg_dump_helper, tg_gpu_helper,
    tg_snapshot_check_helper, tg_snapshot_write_helper, tg_files_helper;
extern const tg_helper *const tg_helpers[];
