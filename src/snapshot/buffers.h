/* Which of the two buffers is for what. Pure. The newest healthy snapshot, and one that is being checked or
 * written out, are never offered to the job: it skips its turn instead. */
#pragma once

#include <stdbool.h>

enum { TG_SNAPSHOT_BUFFERS = 2, TG_NO_BUFFER = -1 };

/* Each is a buffer's number, or TG_NO_BUFFER. */
typedef struct {
    int offered;   /* the job may be writing into it */
    int unchecked; /* complete, but it may be poisoned */
    int healthy;   /* the newest that passed its check */
    int writing;
    bool written; /* `healthy` is on the disk too */
} tg_snapshot_buffers;

#define TG_NO_SNAPSHOT_BUFFERS                                                                               \
    ((tg_snapshot_buffers){TG_NO_BUFFER, TG_NO_BUFFER, TG_NO_BUFFER, TG_NO_BUFFER, false})

/* Whether its content is of no more use. */
bool tg_snapshot_buffers_is_free(const tg_snapshot_buffers *self, int buffer);
/* Returns whether it made a new offer. */
bool tg_snapshot_buffers_offer(tg_snapshot_buffers *self);
/* The job has let go of the offered buffer, or is dead. */
void tg_snapshot_buffers_take_back(tg_snapshot_buffers *self, bool complete);
void tg_snapshot_buffers_judge(tg_snapshot_buffers *self, bool healthy);
/* The healthy one turned out damaged, or is no longer wanted. */
void tg_snapshot_buffers_discard(tg_snapshot_buffers *self);
/* Returns whether there was one to write, and no other on its way. */
bool tg_snapshot_buffers_begin_write(tg_snapshot_buffers *self);
void tg_snapshot_buffers_end_write(tg_snapshot_buffers *self, bool ok);
