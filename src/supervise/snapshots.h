/* The supervisor's side of snapshots: it owns their buffers for the whole run, lends one at a time to the
 * job, and has helpers check and write out what comes back. Only the event loop's thread calls these, and all
 * accept a run that has no tg_snapshots. */
#pragma once

#include "channel/snapshot_board.h"
#include "supervise/run.h"

/* NULL without memory. */
tg_snapshots *tg_snapshots_open(tg_run *run);
/* Blocks until the newest is on the disk, unless the run has finished. */
void tg_snapshots_close(tg_run *run);

/* An attempt. The board is borrowed until `detach`, which comes once the job has ended. */
void tg_snapshots_attach(tg_run *run, tg_snapshot_board *board, const tg_resume_point *from);
/* On every turn of the loop. Returns whether the job may be waiting for the next. */
bool tg_snapshots_turn(tg_run *run, double now);
void tg_snapshots_detach(tg_run *run);
/* Makes the one in memory `run->newest`, if it is. */
void tg_snapshots_update_newest(tg_run *run);

/* Between attempts, around the tending of the store. The first blocks: it checks what the job left in memory,
 * and adds that to the request. */
void tg_snapshots_settle(tg_run *run, tg_store_request *request);
void tg_snapshots_settled(tg_run *run, const tg_store_answer *answer);

/* snapshot_notice.c. Returns whether the signal is kept from the job for now, while that takes a snapshot. */
bool tg_snapshots_hold_signal(tg_run *run, const tg_input *input, double now);
/* A signal that has been held for long enough, to be fed to the attempt again. */
bool tg_snapshots_release_signal(tg_run *run, tg_input *input, double now);
