#include "snapshot/buffers.h"

bool tg_snapshot_buffers_is_free(const tg_snapshot_buffers *self, int buffer) {
    return buffer != self->offered && buffer != self->unchecked && buffer != self->healthy &&
           buffer != self->writing;
}

bool tg_snapshot_buffers_is_at_stake(const tg_snapshot_buffers *self) {
    return self->healthy != TG_NO_BUFFER && self->healthy == self->offered;
}

static bool can_offer(const tg_snapshot_buffers *self, int buffer, bool may_stake) {
    if (self->only == TG_NO_BUFFER)
        return tg_snapshot_buffers_is_free(self, buffer);
    return buffer == self->only && buffer != self->writing && (may_stake || buffer != self->healthy);
}

bool tg_snapshot_buffers_offer(tg_snapshot_buffers *self, bool may_stake) {
    if (self->offered != TG_NO_BUFFER || self->unchecked != TG_NO_BUFFER)
        return false;
    for (int buffer = 0; buffer < TG_SNAPSHOT_BUFFERS; buffer++)
        if (can_offer(self, buffer, may_stake)) {
            self->offered = buffer;
            return true;
        }
    return false;
}

void tg_snapshot_buffers_take_back(tg_snapshot_buffers *self, bool complete) {
    if (complete && tg_snapshot_buffers_is_at_stake(self))
        tg_snapshot_buffers_discard(self);
    if (complete && self->offered != TG_NO_BUFFER)
        self->unchecked = self->offered;
    self->offered = TG_NO_BUFFER;
}

void tg_snapshot_buffers_judge(tg_snapshot_buffers *self, bool healthy) {
    if (healthy) {
        self->healthy = self->unchecked;
        self->written = false;
    }
    self->unchecked = TG_NO_BUFFER;
}

void tg_snapshot_buffers_discard(tg_snapshot_buffers *self) {
    self->healthy = TG_NO_BUFFER;
    self->written = false;
}

bool tg_snapshot_buffers_begin_write(tg_snapshot_buffers *self) {
    if (self->healthy == TG_NO_BUFFER || self->written || self->writing != TG_NO_BUFFER ||
        tg_snapshot_buffers_is_at_stake(self))
        return false;
    self->writing = self->healthy;
    return true;
}

void tg_snapshot_buffers_end_write(tg_snapshot_buffers *self, bool ok) {
    self->written |= ok && self->writing == self->healthy;
    self->writing = TG_NO_BUFFER;
}
