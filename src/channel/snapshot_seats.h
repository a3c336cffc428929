/* How the ranks of one machine fill one snapshot buffer, each its own part, with no lock and without ever
 * waiting for one another. A round is their parts of one step. It is whole once every rank has sat down with
 * a part of that step in that buffer; a rank whose round can no longer be whole gets up, and joins a later
 * one. Each rank writes only its own seat. Parts that share storages have the digest of those in their label.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { TG_SNAPSHOT_SEATS = 64, TG_SNAPSHOT_SEAT_LEFT = -1 };

typedef struct {
    _Atomic uint64_t seated; /* a bit for each rank whose part is complete */
    atomic_bool differ;      /* parts of one step have had different labels */
    struct {
        _Atomic int64_t pid;    /* 0 until its loop begins, and TG_SNAPSHOT_SEAT_LEFT once that has ended */
        _Atomic int64_t lowest; /* the lowest step that it may yet have a part of */
        _Atomic uint64_t size;  /* of its last part */
        /* Of its part; these stand still while it is seated. */
        int64_t step;
        uint64_t buffer, label;
    } seats[TG_SNAPSHOT_SEATS];
} tg_snapshot_seats;

/* A rank has reached `step`, of which it `wants` a part or not. Returns whether it should make one: not for a
 * round that another has missed, nor over a part of its own that others are still on their way to. */
bool tg_snapshot_seats_reach(tg_snapshot_seats *self, int rank, int ranks, int64_t step, bool wants);
/* Notes that the rank has made no part of `step` after all. */
void tg_snapshot_seats_pass(tg_snapshot_seats *self, int rank, int64_t step);
/* Its part is complete. True for the one rank that makes the round whole: until that calls `clear`, nobody
 * gets up, and so nobody writes into the buffer. */
bool tg_snapshot_seats_sit(tg_snapshot_seats *self, int rank, int ranks, int64_t step, uint64_t buffer,
                           uint64_t label);
void tg_snapshot_seats_clear(tg_snapshot_seats *self);
