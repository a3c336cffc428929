/* The slow work on a snapshot's buffer. Orders and results are plain data, because checking and writing run
 * in a helper. None of this keeps more than a few megabytes of the buffer resident. */
#pragma once

#include "channel/snapshot_board.h"
#include "formats/verify.h"
#include "os/shared_memory.h"

typedef struct {
    tg_snapshot_place place;
    int threads; /* to check it */
    tg_snapshot_tag tag;
    /* To write it. */
    uint32_t digest;
    int64_t serial;   /* of the folder that has been claimed for it */
    bool job_is_gone; /* so the disk need keep no margin for it */
    char store[TG_PATH_MAX];
} tg_snapshot_order;

typedef struct {
    bool ok;
    bool damaged; /* it is no snapshot, or not the one that was checked */
    tg_error error;
    uint32_t digest; /* a CRC of all its parts */
    uint64_t size;
    tg_tensor_set nan;
    int64_t tensors; /* that the job trains; counted only if one has a NaN */
    double seconds;  /* of work, without the wait for the disk */
} tg_snapshot_result;

/* Makes a buffer with every page in place, so that the job neither waits for pages nor finds one missing. */
bool tg_snapshot_make_buffer(tg_shared_memory *memory, size_t size, tg_error *error);
void tg_snapshot_check(const tg_snapshot_order *order, tg_snapshot_result *result);
void tg_snapshot_write(const tg_snapshot_order *order, tg_snapshot_result *result);
