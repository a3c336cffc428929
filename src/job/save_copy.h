/* Copies a file for the store while the job is still writing it, so that a save to an open file does not wait
 * for a copy afterwards. PyTorch only ever appends to a file object, so what it has written is final. */
#pragma once

#include "disk/durable.h"
#include "os/bell.h"
#include "os/parallel.h"

typedef struct {
    const char *path; /* borrowed */
    int64_t saver;    /* the job's thread */
    tg_thread thread;
    tg_bell stop;
    bool has_failed;
    uint64_t copied;
    tg_file from, to;
    tg_durable staging;
} tg_growing_copy;

/* `copy` is zeroed, and must stay where it is. The file must be empty yet. */
void tg_growing_copy_begin(tg_growing_copy *copy, const char *path);
/* Once the job has written all, returns the path of a whole copy, for the caller to move, or else NULL. */
const char *tg_growing_copy_finish(tg_growing_copy *copy);
/* Removes what is left. It accepts a copy that has not begun. */
void tg_growing_copy_end(tg_growing_copy *copy);
