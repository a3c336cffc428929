#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "os/clock.h"
#include "restart/snapshot_state.h"
#include "snapshot/file.h"
#include "snapshot/pace.h"
#include "store/room.h"

static const double default_percent = 1, gauge_interval = 1, patience_with_notice = 1;

tg_snapshots *tg_snapshots_open(const tg_context *run) {
    tg_snapshots *self = calloc(1, sizeof *self);
    char store[TG_PATH_MAX];
    if (!self || !tg_path_join(store, run->folder->path, TG_STORE_FOLDER, NULL) ||
        !tg_save_normal_path(self->store, store, NULL)) {
        free(self);
        return NULL;
    }
    self->run = run;
    self->roles = TG_NO_SNAPSHOT_BUFFERS;
    for (int buffer = 0; buffer < TG_SNAPSHOT_BUFFERS; buffer++)
        self->buffers[buffer].id = (uint64_t)buffer;
    return self;
}

static bool is_unwritten(const tg_snapshots *self) {
    return self->roles.healthy != TG_NO_BUFFER && !self->roles.written &&
           self->roles.writing != self->roles.healthy;
}

/* Of one in memory, the file is the one that it has been or will be written to. */
static tg_resume_point describe_healthy(const tg_snapshots *self) {
    const tg_snapshot_tag *tag = &self->buffers[self->roles.healthy].tag;
    int64_t serial = self->roles.written  ? self->written
                     : is_unwritten(self) ? self->claimed
                                          : self->write.order.serial;
    tg_resume_point point = {.exists = true,
                             .verified = true,
                             .snapshot = true,
                             .attempt = tag->attempt,
                             .serial = serial ? serial : self->written + 1,
                             .ranks = tag->ranks,
                             .step = tag->step,
                             .time = (double)tag->time_ns / 1e9};
    TG_FORMAT(point.label, "%s", tag->label);
    if (!serial ||
        !tg_save_path(point.checkpoint, &(tg_save){.store = self->store, .serial = serial}, TG_SNAPSHOT_FILE))
        TG_FORMAT(point.checkpoint, "a snapshot in memory");
    return point;
}

static bool is_healthy_one(const tg_snapshots *self, const tg_resume_point *point) {
    if (self->roles.healthy == TG_NO_BUFFER || !point->exists || !point->snapshot)
        return false;
    const tg_snapshot_tag *tag = &self->buffers[self->roles.healthy].tag;
    return point->attempt == tag->attempt && point->step == tag->step &&
           point->time == (double)tag->time_ns / 1e9;
}

void tg_snapshots_prefer(const tg_snapshots *self, tg_resume_point *newest) {
    if (self->roles.healthy == TG_NO_BUFFER)
        return;
    tg_resume_point point = describe_healthy(self);
    if (tg_resume_point_prefers_snapshot(&point, newest))
        *newest = point;
}

static void release_free_buffers(tg_snapshots *self) {
    if (self->roles.written)
        tg_snapshot_buffers_discard(&self->roles);
    if (self->board && self->roles.healthy == TG_NO_BUFFER)
        self->board->resume_is_gone = 1;
    for (int buffer = 0; buffer < TG_SNAPSHOT_BUFFERS; buffer++)
        if (tg_snapshot_buffers_is_free(&self->roles, buffer))
            tg_shared_memory_close(&self->buffers[buffer].memory);
}

static bool wants_offer_back(const tg_snapshots *self) {
    return self->to_disk ||
           (tg_snapshot_buffers_is_at_stake(&self->roles) && self->write_asked && is_unwritten(self));
}

static void take_from_job(tg_snapshots *self) {
    tg_snapshot_board *board = self->board;
    if (self->roles.offered == TG_NO_BUFFER || self->wanted)
        return;
    if (tg_snapshot_board_move(board, TG_BUFFER_FULL, TG_BUFFER_CLOSED)) {
        tg_snapshot_buffer *buffer = &self->buffers[self->roles.offered];
        buffer->tag = board->taken;
        buffer->tag.label[sizeof buffer->tag.label - 1] = '\0';
        buffer->tag.rank = 0;
        buffer->tag.attempt = self->run->history->attempt_count;
        tg_snapshot_buffers_take_back(&self->roles, buffer->memory.data && buffer->tag.label[0] &&
                                                        buffer->tag.ranks >= 1 &&
                                                        buffer->tag.ranks <= TG_SNAPSHOT_SEATS);
    } else if (tg_snapshot_board_move(board, TG_BUFFER_WANTING, TG_BUFFER_CLOSED)) {
        self->wanted_shared = board->wanted_shared;
        if (!(self->wanted = self->last_wanted = self->to_disk ? 0 : board->wanted))
            tg_snapshot_buffers_take_back(&self->roles, false);
    } else if (wants_offer_back(self) && tg_snapshot_board_move(board, TG_BUFFER_OPEN, TG_BUFFER_CLOSED)) {
        tg_snapshot_buffers_take_back(&self->roles, false);
    }
}

static void offer_to_job(tg_snapshots *self, bool may_stake) {
    tg_snapshot_board *board = self->board;
    if (self->to_disk) {
        board->to_disk = 1;
        release_free_buffers(self);
    } else if (tg_snapshot_buffers_offer(&self->roles, may_stake)) {
        board->offered = tg_snapshots_place(self, self->roles.offered);
        board->has_one_buffer = self->roles.only != TG_NO_BUFFER;
        if (board->offered.id == board->resume.id)
            board->resume_is_gone = 1;
        /* The job will want the second buffer as large as the first. */
        if (!(self->wanted = board->offered.size ? 0 : self->last_wanted))
            board->state = TG_BUFFER_OPEN;
    }
}

void tg_snapshots_attach(tg_snapshots *self, tg_snapshot_board *board, const tg_resume_point *from) {
    const tg_settings *settings = &self->run->history->settings;
    tg_snapshots_collect_work(self, true);
    self->board = board;
    self->told_of_poison = false;
    if (!settings->snapshots.off && !settings->hunt.is_trial) {
        board->budget =
            (settings->snapshots.percent > 0 ? settings->snapshots.percent : default_percent) / 100;
        board->every = settings->snapshots.every;
        if (!(settings->snapshots.percent > 0))
            board->failures = tg_snapshot_failure_rate(self->run->history);
    }
    board->spares_memory = tg_snapshot_memory_ran_out(self->run->history);
    board->longest_deferral = settings->grace / 2;
    board->several_machines = settings->node_count > 1;
    if (is_healthy_one(self, from))
        board->resume = tg_snapshots_place(self, self->roles.healthy);
    offer_to_job(self, false);
}

static bool is_write_due(const tg_snapshots *self, double now) {
    /* The job may be far from its next step, and a scheduler's kill near. */
    bool overdue =
        self->board->noticed && now > (double)self->board->notice_time / 1e6 + patience_with_notice;
    bool is_restarting = now < self->restart_end && !self->board->taker && !self->board->noticed;
    return is_unwritten(self) && !self->write.task.running && !is_restarting &&
           !tg_snapshot_buffers_is_at_stake(&self->roles) &&
           (self->write_asked || now >= self->write_due || (overdue && !self->write_failed));
}

static void start_tasks(tg_snapshots *self, double now) {
    bool to_write = is_write_due(self, now);
    if (to_write)
        tg_snapshots_start_write(self);
    if (self->work.task.running)
        return;
    if (to_write && !self->claimed && !self->write.task.running) {
        tg_snapshots_start_work(self, TG_WORK_CLAIM, TG_NO_BUFFER, false);
    } else if (self->roles.unchecked != TG_NO_BUFFER) {
        tg_snapshots_start_work(self, TG_WORK_CHECK, self->roles.unchecked, false);
    } else if (self->wanted) {
        tg_snapshots_start_work(self, TG_WORK_MAKE, self->roles.offered, false);
    } else if (now >= self->gauge_due && !self->to_disk && tg_snapshots_memory_held(self)) {
        self->gauge_due = now + gauge_interval;
        tg_snapshots_start_work(self, TG_WORK_GAUGE, TG_NO_BUFFER, false);
    }
}

bool tg_snapshots_tick(tg_snapshots *self, double now) {
    tg_snapshots_collect_work(self, false);
    tg_snapshots_collect_write(self, false);
    if (self->board->to_disk)
        tg_snapshots_give_up_memory(self, "the job could not map their memory");
    take_from_job(self);
    start_tasks(self, now);
    /* Until its loop runs, the job may yet resume from the healthy snapshot. */
    offer_to_job(self, self->board->taker && !is_write_due(self, now));
    return tg_snapshot_board_defers(self->board, now) || (self->board->taker && self->board->every);
}

void tg_snapshots_take_soon(tg_snapshots *self, double now) {
    if (self->board->taker && !self->board->noticed)
        tg_snapshot_board_ask(self->board, now);
}

void tg_snapshots_write_early(tg_snapshots *self, int64_t step, double now) {
    if (now < self->early_write_due || self->write_failed || !is_unwritten(self) ||
        self->buffers[self->roles.healthy].tag.step > step)
        return;
    self->write_asked = true;
    self->early_write_due = now + tg_snapshot_write_interval(self->write.result.size, self->write.seconds);
}

/* The dying job could write into either buffer, so an older snapshot is checked anew. */
static int next_to_check(const tg_snapshots *self) {
    if (self->roles.unchecked != TG_NO_BUFFER)
        return self->roles.unchecked;
    return self->is_rechecked ? TG_NO_BUFFER : self->roles.healthy;
}

void tg_snapshots_detach(tg_snapshots *self) {
    if (!self->board)
        return;
    tg_snapshots_collect_work(self, true);
    take_from_job(self);
    tg_snapshot_buffers_take_back(&self->roles, false);
    bool died_training = self->board->taker != 0;
    self->wanted = 0;
    self->board = NULL;
    self->is_rechecked = false;
    /* The check goes on beside the diagnosis. */
    if (died_training && next_to_check(self) != TG_NO_BUFFER)
        tg_snapshots_start_work(self, TG_WORK_CHECK, next_to_check(self), false);
}

static void abandon_write(tg_snapshots *self) {
    self->write.stops += 2;
    tg_snapshots_collect_write(self, true);
    self->write.stops = 0;
}

/* Two more stop signals give it up, as they do any helper's work. */
static void await_write(tg_snapshots *self) {
    for (int stops = *tg_queue_stops(); self->write.task.running; tg_clock_sleep(0.002)) {
        if (*tg_queue_stops() >= stops + 2)
            abandon_write(self);
        tg_snapshots_collect_write(self, false);
    }
}

/* Its file may have given way to the job's. */
static void check_file_is_there(tg_snapshots *self) {
    char path[TG_PATH_MAX];
    self->roles.written =
        self->roles.written &&
        tg_save_path(path, &(tg_save){.store = self->store, .serial = self->written}, TG_SNAPSHOT_FILE) &&
        tg_file_exists(path);
}

static void flush(tg_snapshots *self) {
    await_write(self);
    check_file_is_there(self);
    self->flushing = true;
    if (is_unwritten(self) && !self->claimed)
        tg_snapshots_start_work(self, TG_WORK_CLAIM, TG_NO_BUFFER, true);
    tg_snapshots_start_write(self);
    await_write(self);
    self->flushing = false;
}

static void drop_claim(tg_snapshots *self) {
    tg_save_drop(&(tg_save){.store = self->store, .serial = self->claimed});
    self->claimed = 0;
}

static bool ran_out_of_memory(const tg_history *history) {
    for (int at = 0; at < history->attempt_count; at++) {
        const tg_attempt *attempt = &history->attempts[at];
        if (attempt->has_verdict && attempt->verdict.cause == TG_CAUSE_RESOURCE_HOST_MEMORY &&
            attempt->verdict.confidence >= TG_LIKELY)
            return true;
    }
    return false;
}

static void check_what_is_left(tg_snapshots *self) {
    for (int buffer; (buffer = next_to_check(self)) != TG_NO_BUFFER;)
        tg_snapshots_start_work(self, TG_WORK_CHECK, buffer, true);
}

void tg_snapshots_before_restore(tg_snapshots *self, tg_store_request *request) {
    tg_snapshots_collect_work(self, true);
    /* A snapshot that is not resumed from leaves the memory, and may have the run's newest weights. */
    if (request->diverged ||
        (request->passes_over_script && !request->finished && self->roles.healthy != TG_NO_BUFFER &&
         tg_label_is_of_script(self->buffers[self->roles.healthy].tag.label)))
        flush(self);
    if (request->finished || request->disown_attempt) {
        tg_snapshot_buffers_judge(&self->roles, false);
        if (request->finished || (self->roles.healthy != TG_NO_BUFFER &&
                                  self->buffers[self->roles.healthy].tag.attempt == request->attempt)) {
            abandon_write(self);
            tg_snapshot_buffers_discard(&self->roles);
        }
    }
    tg_snapshots_collect_write(self, false);
    check_file_is_there(self);
    check_what_is_left(self);
    if (!request->finished && ran_out_of_memory(self->run->history)) {
        if (tg_snapshots_memory_held(self))
            tg_snapshots_give_up_memory(self, "host memory ran out");
        self->to_disk = true;
    }
    if (self->to_disk) {
        flush(self);
        release_free_buffers(self);
    }
    /* The resume point must not be named after a file that will never be written. */
    if (!is_unwritten(self) ||
        !tg_room_allows(self->run->folder->path, self->buffers[self->roles.healthy].memory.size))
        drop_claim(self);
    else if (!self->claimed)
        tg_snapshots_start_work(self, TG_WORK_CLAIM, TG_NO_BUFFER, true);
    if (self->roles.healthy != TG_NO_BUFFER)
        request->in_memory = describe_healthy(self);
    request->being_written[0] = self->claimed;
    request->being_written[1] = self->write.task.running ? self->write.order.serial : 0;
}

void tg_snapshots_after_restore(tg_snapshots *self, const tg_store_answer *answer) {
    if (is_healthy_one(self, &answer->newest)) {
        self->write_asked = is_unwritten(self);
        self->restart_end =
            tg_clock_now() + tg_snapshot_restart_seconds(self->buffers[self->roles.healthy].memory.size);
        return;
    }
    tg_snapshot_buffers_discard(&self->roles);
    drop_claim(self);
    if (answer->newest.snapshot) {
        self->baseline.known = true;
        self->baseline.nan = answer->nan;
        TG_FORMAT(self->baseline.label, "%s", answer->newest.label);
    }
}

void tg_snapshots_close(tg_snapshots *self) {
    tg_snapshots_detach(self); /* of an attempt whose processes could not be killed */
    tg_snapshots_collect_work(self, true);
    if (self->roles.unchecked != TG_NO_BUFFER)
        check_what_is_left(self);
    flush(self);
    drop_claim(self);
    for (int buffer = 0; buffer < TG_SNAPSHOT_BUFFERS; buffer++)
        tg_shared_memory_close(&self->buffers[buffer].memory);
}

bool tg_snapshots_warn_job(tg_snapshots *self, const tg_input *input, bool was_held, double now) {
    tg_signal signal = input->signal;
    if (signal != TG_SIGNAL_TERMINATE && signal != TG_SIGNAL_HANGUP && !tg_signal_is_warning(signal))
        return false;
    if (was_held) {
        tg_snapshot_board_end_deferral(self->board, now);
        return false;
    }
    bool waits = tg_snapshot_board_notify(self->board, now, !input->shared);
    self->write_asked |= !waits && self->roles.healthy != TG_NO_BUFFER;
    return waits && !input->shared;
}

bool tg_snapshots_defer_signals(const tg_snapshots *self, double now) {
    return tg_snapshot_board_defers(self->board, now);
}
