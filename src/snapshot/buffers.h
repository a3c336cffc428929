/* Which of the two buffers is for what. Pure. The newest healthy snapshot, and one that is being checked or
 * written out, are never offered to the job: the job skips a snapshot instead.
 *
 *     a buffer that is   becomes     through       when
 *     free               offered     offer         no other buffer is offered or unchecked
 *     offered            unchecked   take_back     the job has completed a snapshot in it; else it is free
 *     unchecked          healthy     judge         it has passed its check; else it is free
 *     healthy            writing     begin_write   it is not on the disk yet. It stays healthy meanwhile
 *     healthy            free        judge         a newer one is healthy, and no write is reading this one
 *     healthy            free        discard       it is damaged, or no longer wanted
 *
 * Where memory has room for only one, the healthy buffer is offered too, between its writes. It stays healthy
 * until the job hands it back full, but only its digest can tell whether the job has begun to replace it. */
#pragma once

#include <stdbool.h>

enum { TG_SNAPSHOT_BUFFERS = 2, TG_NO_BUFFER = -1 };

/* Each is a buffer's number, or TG_NO_BUFFER. */
typedef struct {
    int offered;   /* the job may be writing into it */
    int unchecked; /* complete, but it may be poisoned */
    int healthy;   /* the newest that passed its check */
    int writing;
    int only;     /* the other is not to be used */
    bool written; /* `healthy` is on the disk too */
} tg_snapshot_buffers;

#define TG_NO_SNAPSHOT_BUFFERS                                                                               \
    ((tg_snapshot_buffers){TG_NO_BUFFER, TG_NO_BUFFER, TG_NO_BUFFER, TG_NO_BUFFER, TG_NO_BUFFER, false})

/* Whether the buffer's content is of no more use. */
bool tg_snapshot_buffers_is_free(const tg_snapshot_buffers *self, int buffer);
/* Whether the job may be replacing the healthy snapshot. */
bool tg_snapshot_buffers_is_at_stake(const tg_snapshot_buffers *self);
/* Returns whether it made a new offer. `may_stake` allows that of the only buffer while it is healthy. */
bool tg_snapshot_buffers_offer(tg_snapshot_buffers *self, bool may_stake);
/* The job has let go of the offered buffer, or is dead. */
void tg_snapshot_buffers_take_back(tg_snapshot_buffers *self, bool complete);
void tg_snapshot_buffers_judge(tg_snapshot_buffers *self, bool healthy);
/* Frees the healthy buffer, which turned out damaged or is no longer wanted. */
void tg_snapshot_buffers_discard(tg_snapshot_buffers *self);
/* Returns whether there was a snapshot to write, and no other was being written. */
bool tg_snapshot_buffers_begin_write(tg_snapshot_buffers *self);
void tg_snapshot_buffers_end_write(tg_snapshot_buffers *self, bool ok);
