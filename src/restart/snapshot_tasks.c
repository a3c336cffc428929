/* The work on snapshots that is kept off the event loop, and what follows from each piece. */
#include <string.h>

#include "base/text.h"
#include "os/clock.h"
#include "os/parallel.h"
#include "os/usage.h"
#include "restart/snapshot_state.h"
#include "snapshot/pace.h"
#include "store/room.h"
#include "store/save.h"

static const double check_deadline = 600, write_deadline = 3600;
enum { GRAIN = 64 << 10 };

static void serve_check(void *order, void *result) {
    tg_snapshot_check(order, result);
}

static void serve_write(void *order, void *result) {
    tg_snapshot_write(order, result);
}

const tg_helper tg_snapshot_check_helper = {"check-snapshot", sizeof(tg_snapshot_order),
                                            sizeof(tg_snapshot_result), serve_check};
const tg_helper tg_snapshot_write_helper = {"write-snapshot", sizeof(tg_snapshot_order),
                                            sizeof(tg_snapshot_result), serve_write};

tg_snapshot_place tg_snapshots_place(const tg_snapshots *self, int buffer) {
    const tg_shared_memory *memory = &self->buffers[buffer].memory;
    tg_snapshot_place place = {.size = memory->data ? memory->size : 0,
                               .shared = self->buffers[buffer].shared,
                               .id = self->buffers[buffer].id};
    TG_FORMAT(place.name, "%s", memory->name);
    return place;
}

uint64_t tg_snapshots_memory_held(const tg_snapshots *self) {
    uint64_t held = 0;
    for (int buffer = 0; buffer < TG_SNAPSHOT_BUFFERS; buffer++)
        held += tg_snapshots_place(self, buffer).size;
    return held;
}

void tg_snapshots_give_up_memory(tg_snapshots *self, const char *why) {
    if (self->to_disk)
        return;
    self->to_disk = self->write_asked = true;
    tg_notice("snapshots now go straight to the disk, and less often: %s", why);
}

static void read_gauges(const tg_snapshots *self, tg_gauge gauges[TG_GAUGE_COUNT]) {
    tg_oom_count unused;
    tg_usage_of_machine(gauges, &unused);
    if (self->work.pid)
        tg_usage_of_process(self->work.pid, gauges);
}

static bool make_buffer(tg_snapshots *self, tg_error *error) {
    tg_gauge gauges[TG_GAUGE_COUNT] = {{0}};
    tg_shared_memory_close(&self->work.memory);
    read_gauges(self, gauges);
    /* With room for a list of losses to grow. */
    uint64_t size = (self->work.size + self->work.size / 64) / GRAIN * GRAIN + (uint64_t)2 * GRAIN;
    uint64_t total = self->work.buffers * size;
    if (self->work.limit && total > self->work.limit)
        return tg_fail(error, TG_ERROR_NO_MEMORY, "they would take %s of memory, past --snapshot-gb",
                       tg_text_size(total).text);
    if (self->work.size > SIZE_MAX / 8 || !tg_snapshot_memory_allows(gauges, self->work.held, total))
        return tg_fail(error, TG_ERROR_NO_MEMORY, "they would take %s, over half of the memory that is left",
                       tg_text_size(total).text);
    return tg_snapshot_make_buffer(&self->work.memory, (size_t)size, error);
}

static void call_helper(const tg_helper *helper, const tg_snapshot_order *order, tg_snapshot_result *result,
                        double deadline, const atomic_int *stops) {
    tg_error error;
    if (!tg_helper_call(helper, order, result, deadline, stops, &error))
        result->error = error;
}

static void do_work(void *context) {
    tg_snapshots *self = context;
    tg_snapshot_result *result = &self->work.result;
    tg_gauge gauges[TG_GAUGE_COUNT] = {{0}};
    tg_save save = {.store = self->store};
    double started = tg_clock_now();
    switch (self->work.kind) {
    case TG_WORK_MAKE:
        result->ok = make_buffer(self, &result->error);
        break;
    case TG_WORK_CHECK:
        call_helper(&tg_snapshot_check_helper, &self->work.order, result, check_deadline, tg_queue_stops());
        break;
    case TG_WORK_CLAIM:
        result->ok = tg_save_claim(&save, &result->error);
        self->work.serial = save.serial;
        break;
    case TG_WORK_GAUGE:
        read_gauges(self, gauges);
        result->ok = !tg_snapshot_memory_is_short(gauges, self->work.held);
        break;
    }
    self->work.seconds = tg_clock_now() - started;
}

static void pass_over(const tg_snapshot_tag *tag, const tg_error *error) {
    tg_notice("the snapshot of step %s cannot be used: %s", tg_text_count(tag->step).text, error->text);
}

static bool is_healthy(tg_snapshots *self, const tg_snapshot_tag *tag, const tg_snapshot_result *result) {
    if (!result->ok) {
        pass_over(tag, &result->error);
        return false;
    }
    bool comparable = self->baseline.known && strcmp(self->baseline.label, tag->label) == 0;
    if (tg_tensor_set_poisons(&result->nan, result->tensors, comparable ? &self->baseline.nan : NULL)) {
        /* A job that has diverged poisons every one from then on. */
        if (!self->told_of_poison)
            tg_notice("the snapshot of step %s has new NaNs (the first NaN is in %s), so it does not count",
                      tg_text_count(tag->step).text, result->nan.first);
        self->told_of_poison = true;
        return false;
    }
    self->baseline.known = true;
    self->baseline.nan = result->nan;
    TG_FORMAT(self->baseline.label, "%s", tag->label);
    return true;
}

static void take_check(tg_snapshots *self) {
    tg_snapshot_buffer *buffer = &self->buffers[self->work.buffer];
    tg_snapshot_result *result = &self->work.result;
    if (self->work.buffer == self->roles.unchecked) {
        buffer->digest = result->digest;
        self->write_asked |= buffer->tag.urgent || self->to_disk;
        tg_snapshot_buffers_judge(&self->roles, is_healthy(self, &buffer->tag, result));
    } else if (!result->ok || result->digest != buffer->digest) {
        bool was_at_stake = self->roles.only != TG_NO_BUFFER;
        if (was_at_stake)
            tg_fail(&result->error, TG_ERROR_OTHER,
                    "the job was replacing it, since memory has room for only one");
        else if (result->ok)
            tg_fail(&result->error, TG_ERROR_OTHER, "it has changed in memory since it was taken");
        if (!was_at_stake || !self->roles.written)
            pass_over(&buffer->tag, &result->error);
        tg_snapshot_buffers_discard(&self->roles);
    }
    self->is_rechecked = self->work.buffer == self->roles.healthy;
    if (self->board)
        self->board->check_time = (int64_t)(self->work.seconds * 1e6);
}

static void fail_to_write(tg_snapshots *self, const tg_error *error) {
    if (error->kind == TG_ERROR_NO_SPACE && !self->flushing)
        tg_notice("%s", tg_room_explain(TG_HOLDING_SNAPSHOTS));
    else
        tg_notice("could not write a snapshot out, so a power cut would lose it: %s", error->text);
    self->write_asked = false;
    self->write_failed = true;
    self->write_due = tg_clock_now() + tg_snapshot_write_interval(0, 0);
}

static void take_work(tg_snapshots *self) {
    const tg_snapshot_result *result = &self->work.result;
    switch (self->work.kind) {
    case TG_WORK_MAKE:
        self->buffers[self->work.buffer].memory = self->work.memory;
        self->buffers[self->work.buffer].id =
            ++self->buffers_made * TG_SNAPSHOT_BUFFERS + (uint64_t)self->work.buffer;
        self->buffers[self->work.buffer].shared = self->wanted_shared;
        self->wanted = 0;
        tg_snapshot_buffers_take_back(&self->roles, false);
        if (!result->ok && self->roles.only == TG_NO_BUFFER)
            self->roles.only = 1 - self->work.buffer; /* the other may hold a snapshot */
        else if (!result->ok)
            tg_snapshots_give_up_memory(self, result->error.text);
        if (self->board)
            self->board->task_time += (int64_t)(self->work.seconds * 1e6);
        break;
    case TG_WORK_CHECK:
        take_check(self);
        break;
    case TG_WORK_CLAIM:
        self->claimed = result->ok ? self->work.serial : 0;
        if (!result->ok)
            fail_to_write(self, &result->error);
        break;
    case TG_WORK_GAUGE:
        if (!result->ok)
            tg_snapshots_give_up_memory(self, "memory is running short");
        break;
    }
}

void tg_snapshots_start_work(tg_snapshots *self, tg_snapshot_work kind, int buffer, bool wait) {
    self->work.kind = kind;
    self->work.buffer = buffer;
    self->work.pid = self->board ? self->board->taker : 0;
    if (kind == TG_WORK_MAKE) {
        if (tg_snapshot_buffers_is_at_stake(&self->roles))
            tg_snapshot_buffers_discard(&self->roles);
        self->work.buffers = self->roles.only == TG_NO_BUFFER ? TG_SNAPSHOT_BUFFERS : 1;
        self->work.memory = self->buffers[buffer].memory;
        self->buffers[buffer].memory = (tg_shared_memory){0};
        self->work.size = self->wanted;
        self->work.limit = (uint64_t)(self->run->history->settings.snapshots.gigabytes * 1e9);
    } else if (kind == TG_WORK_CHECK) {
        self->work.order.place = tg_snapshots_place(self, buffer);
        self->work.order.tag = self->buffers[buffer].tag;
        self->work.order.threads = self->board ? 1 : tg_parallel_cores();
    }
    self->work.held = tg_snapshots_memory_held(self);
    if (wait || !tg_task_start(&self->work.task, do_work, self)) {
        do_work(self);
        take_work(self);
    }
}

void tg_snapshots_collect_work(tg_snapshots *self, bool wait) {
    if (tg_task_collect(&self->work.task, wait))
        take_work(self);
}

static void write_out(void *context) {
    tg_snapshots *self = context;
    double started = tg_clock_now();
    call_helper(&tg_snapshot_write_helper, &self->write.order, &self->write.result, write_deadline,
                &self->write.stops);
    if (!self->write.result.ok)
        tg_save_drop(&(tg_save){.store = self->store, .serial = self->write.order.serial});
    self->write.seconds = tg_clock_now() - started;
}

void tg_snapshots_start_write(tg_snapshots *self) {
    if (!self->claimed || !tg_snapshot_buffers_begin_write(&self->roles))
        return;
    const tg_snapshot_buffer *buffer = &self->buffers[self->roles.writing];
    self->write.order = (tg_snapshot_order){.place = tg_snapshots_place(self, self->roles.writing),
                                            .tag = buffer->tag,
                                            .digest = buffer->digest,
                                            .serial = self->claimed,
                                            .job_is_gone = self->flushing};
    TG_FORMAT(self->write.order.store, "%s", self->store);
    if (!tg_task_start(&self->write.task, write_out, self)) {
        tg_snapshot_buffers_end_write(&self->roles, false);
        return;
    }
    self->claimed = 0;
    self->write_asked = false;
}

void tg_snapshots_collect_write(tg_snapshots *self, bool wait) {
    if (!tg_task_collect(&self->write.task, wait))
        return;
    const tg_snapshot_result *result = &self->write.result;
    if (result->damaged && self->roles.writing == self->roles.healthy)
        tg_snapshot_buffers_discard(&self->roles);
    tg_snapshot_buffers_end_write(&self->roles, result->ok);
    double given = self->run->history->settings.snapshots.write_seconds;
    if (result->ok) {
        self->written = self->write.order.serial;
        self->write_failed = false;
        self->write_due = tg_clock_now() +
                          (given > 0 ? given : tg_snapshot_write_interval(result->size, self->write.seconds));
    } else if (result->damaged) {
        pass_over(&self->write.order.tag, &result->error);
    } else if (!self->write.stops) {
        fail_to_write(self, &result->error);
    }
    /* The store reads the file once more, to verify it. */
    if (self->board)
        self->board->task_time += (int64_t)(1.5 * result->seconds * 1e6);
}
