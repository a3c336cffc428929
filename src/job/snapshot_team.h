/* Snapshots by several ranks, for job/snapshot.c. They add no collective to the job: each rank takes its part
 * at the first chance after each multiple of a stride, which rank 0 sets. Strides are powers of two, so a
 * rank that hears of a new one late costs one snapshot at most. On notice they take one after every step,
 * until one is whole. On one machine the parts share a buffer (channel/snapshot_seats.h). On several, each
 * rank writes its own to the store, through which the stride and a notice travel too. */
#pragma once

#include "job/snapshot_mappings.h"
#include "snapshot/pace.h"

/* This process's loop begins, or begins again. */
void tg_snapshot_team_join(tg_snapshot_board *board);
void tg_snapshot_team_leave(tg_snapshot_board *board);
/* Returns false once a rank of this machine has died or left its loop. It is safe in a signal handler. */
bool tg_snapshot_team_is_whole(const tg_snapshot_board *board);
bool tg_snapshot_team_uses_disk(const tg_snapshot_board *board);

/* Returns whether a capture is due, which stays so until it starts. `ready` says that one need not wait
 * now. */
bool tg_snapshot_team_due(tg_snapshot_board *board, const tg_snapshot_pace *pace, double now, bool ready);
/* Returns whether this rank takes a capture, and if so sets `urgent`. One that is not due but `insists` is
 * taken after the next step instead. */
bool tg_snapshot_team_start(bool insists, int32_t *urgent);
/* This capture counts on rank 0's part for `size` bytes with this digest. */
void tg_snapshot_team_share(uint32_t digest, uint64_t size);
bool tg_snapshot_team_is_sharing(void);
/* Returns whether the buffer that is on offer has room for a part of `size`; if not, asks for one that
 * has. */
bool tg_snapshot_team_fits(tg_snapshot_board *board, const tg_snapshot_place *place, uint64_t size);
/* Copies the offer. False if there is none, or the supervisor changed it meanwhile. */
bool tg_snapshot_team_read_offer(const tg_snapshot_board *board, tg_snapshot_place *place);
/* Call it after every capture. `mapping` holds its part, unless that went to the disk or is not `complete`.
 * Returns whether a notice has now been served. */
bool tg_snapshot_team_end(tg_snapshot_board *board, const tg_snapshot_tag *tag, bool complete,
                          const tg_snapshot_mapping *mapping, double seconds);
