/* The channel's part for snapshots. The supervisor offers one buffer at a time, and only one whose content it
 * can do without; the job fills it and hands it back. So whatever the job does, and wherever it dies, it
 * cannot harm a snapshot that counts, unless memory has room for only one (snapshot/buffers.h). One process
 * of an attempt takes snapshots: the first that asks. Or every rank does, each into its part of the buffer,
 * which then stays open until all have filled theirs.
 *
 * The offer goes through these states:
 *
 *     from      to        moved by     when
 *     CLOSED    OPEN      supervisor   a buffer is free (snapshot/buffers.h), and `offered` names it
 *     OPEN      FILLING   job          a snapshot is due; with ranks, the last part of a step is in
 *     OPEN      CLOSED    supervisor   memory is short, or the only buffer is to be written out
 *     FILLING   FULL      job          the snapshot is complete, and `taken` describes it
 *     FILLING   OPEN      job          it gave the snapshot up, or the process that was filling has died
 *     FILLING   WANTING   job          the buffer is too small, and `wanted` has the size that it needs
 *     FULL      CLOSED    supervisor   it takes the buffer back, to check it
 *     WANTING   CLOSED    supervisor   it takes the buffer back, to make a larger one
 *
 * Both sides can leave OPEN, so that move is a compare-and-swap. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "channel/snapshot_seats.h"

/* Each state belongs to one side, and only that side writes the board's plain fields. */
typedef enum {
    TG_BUFFER_CLOSED,  /* the supervisor's: no buffer is free */
    TG_BUFFER_OPEN,    /* either side may take `offered`, by compare-and-swap */
    TG_BUFFER_FILLING, /* the job's */
    TG_BUFFER_FULL,    /* the supervisor's: it holds the complete snapshot `taken` */
    TG_BUFFER_WANTING, /* the supervisor's: the job needs a buffer of `wanted` bytes instead */
} tg_buffer_state;

typedef struct {
    char name[64];   /* of the shared memory */
    uint64_t size;   /* 0 when there is none */
    uint64_t shared; /* of those bytes, how many rank 0 has beyond the others, for what all have alike */
    uint64_t id;     /* never used twice, as a name may be; the buffer's number is its remainder by two */
} tg_snapshot_place;

typedef struct {
    int64_t step, time_ns, pid;
    int32_t attempt;
    int32_t rank, ranks; /* whose part it is, of how many */
    int32_t urgent;      /* taken on notice, so to be written out at once */
    char label[128];
} tg_snapshot_tag;

/* Of the run's earlier attempts. */
typedef struct {
    int32_t count;
    double seconds;
} tg_failure_rate;

typedef struct {
    /* Set before the job starts. With neither a budget nor a pace, snapshots are off. */
    double budget;            /* a share of the time */
    int64_t every;            /* steps; or 0 to go by the budget */
    tg_failure_rate failures; /* left at zero when the user has set the budget */
    double longest_deferral;
    bool spares_memory;       /* an attempt has run out of some, so nothing is to be pinned */
    bool several_machines;    /* share the run */
    tg_snapshot_place resume; /* that holds the resume point, if memory does */

    _Atomic uint32_t state; /* a tg_buffer_state */
    tg_snapshot_place offered;
    tg_snapshot_tag taken;
    uint64_t wanted, wanted_shared;

    tg_snapshot_seats team;
    _Atomic int64_t stride; /* steps between the ranks' snapshots, or 0 */

    _Atomic int64_t taker;           /* the process whose loop is running, or 0 */
    _Atomic uint32_t to_disk;        /* memory is short, so the job writes its snapshots itself */
    _Atomic uint32_t has_one_buffer; /* the job is to let go of any other */
    _Atomic uint32_t resume_is_gone; /* from memory: its file is to be read */
    _Atomic uint32_t noticed;        /* a snapshot is due at the next step */
    /* In microseconds. */
    _Atomic int64_t notice_time, deferral_end; /* by tg_clock_now */
    _Atomic int64_t step_time;                 /* between the job's last two chances to take one */
    _Atomic int64_t check_time;                /* that the supervisor spent on the last one */
    _Atomic int64_t task_time; /* that it has spent on making buffers and on writing, in all */
} tg_snapshot_board;

bool tg_snapshot_board_move(tg_snapshot_board *board, tg_buffer_state from, tg_buffer_state to);

/* Asks for a snapshot at the job's next step, which is written out at once. No signal waits for it. */
void tg_snapshot_board_ask(tg_snapshot_board *board, double now);

/* A notice: a signal has come, and is kept from the job until it has taken a snapshot or its time is up. All
 * of these are safe in a signal handler. */

/* Returns whether the signal should wait. One signal may reach several processes, so unless it is known to be
 * new, one that comes just after a deferral is taken for the same. */
bool tg_snapshot_board_notify(tg_snapshot_board *board, double now, bool is_new);
bool tg_snapshot_board_defers(const tg_snapshot_board *board, double now);
/* The job has begun on the snapshot, and may have all the time that is allowed. */
void tg_snapshot_board_extend(tg_snapshot_board *board, double now);
void tg_snapshot_board_end_deferral(tg_snapshot_board *board, double now);
