#include "channel/snapshot_seats.h"

static uint64_t bit_of(int rank) {
    return UINT64_C(1) << rank;
}

static uint64_t everyone(int ranks) {
    return UINT64_MAX >> (TG_SNAPSHOT_SEATS - ranks);
}

static bool is_missed(const tg_snapshot_seats *self, int ranks, int64_t step) {
    for (int rank = 0; rank < ranks; rank++)
        if (self->seats[rank].lowest > step)
            return true;
    return false;
}

/* Returns whether it is up. */
static bool get_up(tg_snapshot_seats *self, int rank, int ranks) {
    uint64_t seated = self->seated;
    while (seated & bit_of(rank)) {
        if (seated == everyone(ranks) || !is_missed(self, ranks, self->seats[rank].step))
            return false;
        if (atomic_compare_exchange_weak(&self->seated, &seated, seated & ~bit_of(rank)))
            break;
    }
    return true;
}

bool tg_snapshot_seats_reach(tg_snapshot_seats *self, int rank, int ranks, int64_t step, bool wants) {
    if (!get_up(self, rank, ranks))
        return false;
    self->seats[rank].lowest = step;
    if (wants && !is_missed(self, ranks, step))
        return true;
    tg_snapshot_seats_pass(self, rank, step);
    return false;
}

void tg_snapshot_seats_pass(tg_snapshot_seats *self, int rank, int64_t step) {
    self->seats[rank].lowest = step + 1;
}

bool tg_snapshot_seats_sit(tg_snapshot_seats *self, int rank, int ranks, int64_t step, uint64_t buffer,
                           uint64_t label) {
    self->seats[rank].step = step;
    self->seats[rank].buffer = buffer;
    self->seats[rank].label = label;
    if ((atomic_fetch_or(&self->seated, bit_of(rank)) | bit_of(rank)) != everyone(ranks))
        return false;
    int newest = 0;
    for (int other = 1; other < ranks; other++)
        newest = self->seats[other].step > self->seats[newest].step ? other : newest;
    uint64_t alike = 0;
    for (int other = 0; other < ranks; other++)
        if (self->seats[other].step == self->seats[newest].step &&
            self->seats[other].buffer == self->seats[newest].buffer)
            alike |= bit_of(other);
    for (int other = 0; other < ranks; other++)
        if ((alike & bit_of(other)) && self->seats[other].label != self->seats[newest].label) {
            self->differ = true;
            alike = 0;
        }
    if (alike != everyone(ranks))
        self->seated = alike;
    return alike == everyone(ranks);
}

void tg_snapshot_seats_clear(tg_snapshot_seats *self) {
    self->seated = 0;
}
