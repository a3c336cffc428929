/* The state of restart/snapshots.h, which snapshots.c shares with snapshot_tasks.c alone. A running task has
 * its own part to itself. */
#pragma once

#include "restart/snapshots.h"
#include "snapshot/buffers.h"
#include "snapshot/work.h"

typedef struct {
    tg_shared_memory memory;
    uint64_t id, shared;
    tg_snapshot_tag tag; /* of the snapshot in it; so is the digest, once it has been checked */
    uint32_t digest;
} tg_snapshot_buffer;

typedef enum { TG_WORK_MAKE, TG_WORK_CHECK, TG_WORK_CLAIM, TG_WORK_GAUGE } tg_snapshot_work;

struct tg_snapshots {
    const tg_context *run;
    char store[TG_PATH_MAX];
    tg_snapshot_board *board; /* while an attempt runs */
    tg_snapshot_buffers roles;
    tg_snapshot_buffer buffers[TG_SNAPSHOT_BUFFERS];
    uint64_t buffers_made;
    uint64_t wanted; /* the size of the buffer that the job is waiting for */
    uint64_t last_wanted, wanted_shared;
    bool is_rechecked; /* the healthy buffer, since the job ended */
    bool to_disk;      /* the memory is given up */
    double gauge_due;
    /* The NaNs of the last healthy snapshot with this label. */
    struct {
        bool known;
        char label[128];
        tg_tensor_set nan;
    } baseline;
    bool told_of_poison;

    /* Short work, one piece at a time. The end of an attempt waits for it. */
    struct {
        tg_task task;
        tg_snapshot_work kind;
        int buffer;
        tg_snapshot_order order;
        tg_snapshot_result result;
        tg_shared_memory memory;
        uint64_t size, held, limit;
        unsigned buffers; /* of that size, that there must be room for */
        int64_t pid, serial;
        double seconds;
    } work;

    /* The write-out, which goes on from one attempt into the next. */
    struct {
        tg_task task;
        tg_snapshot_order order;
        tg_snapshot_result result;
        atomic_int stops; /* as the queue's, but only ours */
        double seconds;
    } write;
    bool write_asked, write_failed;
    bool flushing;      /* no job runs, and the write is waited for */
    double restart_end; /* until then, or until the job trains, a write would only slow the restart */
    double write_due, early_write_due;
    int64_t claimed, written; /* folders of the store: for the next write, and of the last */
};

/* snapshot_tasks.c */
tg_snapshot_place tg_snapshots_place(const tg_snapshots *self, int buffer);
uint64_t tg_snapshots_memory_held(const tg_snapshots *self);
/* From now on the job writes its snapshots to the disk. */
void tg_snapshots_give_up_memory(tg_snapshots *self, const char *why);
/* `buffer` is for making and checking. With `wait`, it is over and acted on when this returns. */
void tg_snapshots_start_work(tg_snapshots *self, tg_snapshot_work kind, int buffer, bool wait);
void tg_snapshots_collect_work(tg_snapshots *self, bool wait);
/* Starts to write the healthy snapshot into the folder `claimed`, unless it is on the disk already. */
void tg_snapshots_start_write(tg_snapshots *self);
void tg_snapshots_collect_write(tg_snapshots *self, bool wait);
