#include "restart/checkpoints.h"

#include <stdlib.h>
#include <string.h>

#include "disk/drive.h"
#include "journal/run_files.h"
#include "os/clock.h"
#include "os/file_access.h"
#include "recover/plan.h"
#include "restart/cleared.h"

/* Files that --checkpoint names are found only by looking, so we look more often. */
static const double interval = 1, interval_with_patterns = 0.5, deadline = 3600;

struct tg_checkpoints {
    const tg_context *run;
    tg_snapshots *snapshots;
    tg_resume_point newest, own, of_script;
    int64_t moved_on_ns; /* as in the channel */
    double due;
    bool has_put_off; /* some verifying */
    atomic_int look_stops;
    int64_t calm_step; /* while the loss may be jumping; else 0 */
    tg_jump jump;      /* that is to be announced once the store has named what it keeps; or none */

    tg_task task;              /* while it runs, it has the rest to itself */
    char watched[TG_PATH_MAX]; /* the newest checkpoint */
    tg_cleared_watch cleared;
    tg_store_request request;
    tg_store_answer answer;
    uint64_t stamp;
    bool was_updated, ok;
    tg_error error;
};

static void serve(void *request, void *answer) {
    tg_file_access_join(((const tg_store_request *)request)->run_folder);
    tg_file_access_take();
    tg_store_update(request, answer);
    tg_file_access_end();
}

const tg_helper tg_store_helper = {"store", sizeof(tg_store_request), sizeof(tg_store_answer), serve};

tg_checkpoints *tg_checkpoints_open(const tg_context *run, tg_snapshots *snapshots) {
    tg_checkpoints *self = calloc(1, sizeof *self);
    if (self) {
        self->run = run;
        self->snapshots = snapshots;
    }
    return self;
}

const tg_resume_point *tg_checkpoints_newest(const tg_checkpoints *self) {
    return &self->newest;
}

const tg_resume_point *tg_checkpoints_own(const tg_checkpoints *self) {
    return &self->own;
}

const tg_resume_point *tg_checkpoints_of_script(const tg_checkpoints *self) {
    return &self->of_script;
}

static void fill_request(tg_checkpoints *self, bool is_finished) {
    const tg_history *history = self->run->history;
    const tg_settings *settings = &history->settings;
    const tg_attempt *last = tg_history_last(history);
    tg_store_request *request = &self->request;
    TG_FORMAT(request->run_folder, "%s", self->run->folder->path);
    for (int i = 0; i < TG_STORE_PATTERNS && settings->checkpoints && settings->checkpoints[i]; i++)
        TG_FORMAT(request->patterns[i], "%s", settings->checkpoints[i]);
    request->keep = settings->keep;
    request->no_snapshots = settings->snapshots.off;
    request->passes_over_script = !tg_recover_follows_loops(history);
    request->budget = (uint64_t)(settings->keep_gigabytes * 1e9);
    request->attempt = history->attempt_count;
    request->step = last ? last->outcome.last_step : TG_NO_STEP;
    request->moved_on_ns = self->moved_on_ns;
    const tg_attempt *jumped = tg_history_kept_jump(history, is_finished);
    int64_t calm_step = self->jump.step ? self->jump.calm_step : self->calm_step;
    request->jump = jumped ? (tg_store_moment){jumped->before_jump.attempt, jumped->before_jump.step}
                           : (tg_store_moment){0};
    request->calm = (tg_store_moment){calm_step ? history->attempt_count : 0, calm_step};
    request->names_calm = self->jump.step != 0;
    request->goes_back = settings->before_jump;
    request->restore = request->hurries = request->disown_attempt = request->finished = request->diverged =
        false;
    request->in_memory.exists = false;
    memset(request->being_written, 0, sizeof request->being_written);
}

static void update_store(tg_checkpoints *self, const atomic_int *stops) {
    self->was_updated = true;
    self->ok = tg_helper_call(&tg_store_helper, &self->request, &self->answer, deadline, stops, &self->error);
}

static void look_at_folder(tg_checkpoints *self, bool is_job_alive) {
    tg_cleared_look(&self->cleared, self->run->folder, self->request.attempt, self->request.step,
                    is_job_alive);
    tg_run_folder_notice_sharing(self->run->folder);
}

static void look(void *context) {
    tg_checkpoints *self = context;
    if (tg_drive_is_down(self->request.run_folder, NULL))
        return;
    tg_recorder_sync_in_task();
    look_at_folder(self, true);
    if (self->run->folder->node) /* node 0 keeps the store for all */
        return;
    tg_file_access_join(self->request.run_folder);
    tg_file_access_take(); /* even asking a file's size opens it for a moment */
    uint64_t stamp = tg_store_stamp(&self->request);
    tg_file_access_end();
    /* What is on a dropped drive would look lost. */
    if ((stamp == self->stamp && !self->request.names_calm) || tg_drive_is_down(self->watched, NULL))
        return;
    update_store(self, &self->look_stops);
    self->stamp = stamp;
}

void tg_checkpoints_announce(tg_checkpoints *self) {
    tg_notice_lines(self->answer.notices);
    self->answer.notices[0] = '\0';
}

static void note_saved(tg_checkpoints *self) {
    tg_attempt *last = tg_history_last(self->run->history);
    if (!last)
        return;
    last->saved_step = self->newest.exists ? self->newest.step : TG_NO_STEP;
    last->saved_serial = self->newest.exists ? self->newest.serial : 0;
}

/* A loss that jumps again before it has come down leaves the earlier state the better one. */
static void announce_jump(tg_checkpoints *self) {
    tg_attempt *last = tg_history_last(self->run->history);
    const tg_attempt *earlier = tg_history_kept_jump(self->run->history, true);
    if (earlier && self->jump.before > (earlier->jump.before + earlier->jump.after) / 2)
        last->before_jump = earlier->before_jump;
    else
        last->before_jump = self->ok ? self->answer.calm : (tg_kept_state){0};
    last->jump = self->jump;
    self->jump = (tg_jump){0};
    tg_record(TG_RECORD_JUMP);
}

void tg_checkpoints_follow_loss(tg_checkpoints *self, int64_t calm_step, const tg_jump *jump) {
    tg_attempt *last = tg_history_last(self->run->history);
    self->calm_step = calm_step;
    if (jump->step != last->jump.step) {
        self->jump = *jump;
    } else if (jump->over_step != last->jump.over_step) {
        last->jump = *jump;
        tg_record(TG_RECORD_JUMP);
    }
}

static void take_answer(tg_checkpoints *self) {
    if (self->was_updated && self->request.names_calm)
        announce_jump(self);
    if (!self->was_updated || !self->ok)
        return;
    self->newest = self->answer.newest;
    self->own = self->answer.own;
    self->of_script = self->answer.of_script;
    if (!self->request.finished)
        note_saved(self);
}

void tg_checkpoints_tick(tg_checkpoints *self, const tg_attempt_context *attempt, double now) {
    tg_channel_block *block = attempt->channel->block;
    self->moved_on_ns = block->moved_on_ns;
    if (!attempt->lifecycle->first_ended && tg_task_collect(&self->task, false)) {
        if (self->was_updated && !self->ok)
            tg_notice("could not check the newest checkpoint: %s", self->error.text);
        take_answer(self);
        if (self->answer.newest.exists)
            block->files.durable_ns = (int64_t)(self->answer.newest.time * 1e9);
        tg_checkpoints_announce(self);
        self->due = now + (self->run->history->settings.checkpoints ? interval_with_patterns : interval);
    }
    tg_snapshots_prefer(self->snapshots, &self->newest);
    if (attempt->lifecycle->first_ended || self->task.running || now < self->due)
        return;
    fill_request(self, false);
    TG_FORMAT(self->watched, "%s", self->own.exists ? self->own.checkpoint : "");
    if (self->has_put_off && !tg_channel_is_resuming(attempt->channel)) {
        self->has_put_off = false;
        self->stamp = 0;
    }
    self->was_updated = false;
    tg_task_start(&self->task, look, self);
}

/* An update may be cut off at any moment, and the restore does what is left of it. A call that has only just
 * begun counts its stops from later, so they are added until it has ended. */
void tg_checkpoints_pause(tg_checkpoints *self) {
    for (; self->task.running && !tg_task_collect(&self->task, false); tg_clock_sleep(0.001))
        self->look_stops += 2;
    self->look_stops = 0;
    tg_checkpoints_announce(self);
}

static void mark_restored(tg_checkpoints *self) {
    self->request.settled = tg_clock_wall();
    self->stamp = tg_store_stamp(&self->request);
}

void tg_checkpoints_adopt(tg_checkpoints *self, const tg_resume_point *point, bool restored) {
    self->newest = *point;
    if (!restored)
        return;
    fill_request(self, false);
    if (!self->run->folder->node)
        mark_restored(self);
}

bool tg_checkpoints_restore(tg_checkpoints *self, tg_store_occasion occasion, tg_error *error) {
    const tg_context *run = self->run;
    tg_store_request *request = &self->request;
    bool finished = occasion == TG_AFTER_FINISH;
    tg_checkpoints_pause(self);
    self->calm_step = 0;
    fill_request(self, finished);
    look_at_folder(self, false);
    tg_recorder_tick();
    if (!finished && !tg_cleared_allows_start(run->folder, error))
        return false;
    request->finished = finished;
    request->diverged = finished && tg_history_last(run->history)->outcome.readings.loss_is_nan;
    request->restore = !finished;
    request->hurries = occasion == TG_IN_A_HURRY;
    request->disown_attempt = occasion == TG_AFTER_FRESH_START;
    if (finished && !request->jump.attempt && !request->calm.attempt)
        tg_run_files_remove_adapters(run->folder->path);
    tg_snapshots_before_restore(self->snapshots, request);
    update_store(self, tg_queue_stops());
    take_answer(self);
    self->has_put_off = self->answer.has_put_off;
    if (self->ok && !self->answer.failed)
        tg_snapshots_after_restore(self->snapshots, &self->answer);
    if (finished)
        tg_run_files_tidy(run->folder->path, run->history);
    mark_restored(self);
    if (self->answer.failed)
        return tg_fail(error, TG_ERROR_OTHER, "the checkpoint could not be put back in its place");
    return self->ok ||
           tg_fail(error, TG_ERROR_OTHER, "could not check the checkpoints: %s", self->error.text);
}

void tg_checkpoints_catch_up(tg_checkpoints *self) {
    tg_error error;
    /* If the last request is not the hurried one, a later attempt has ended without a restore, as one does
     * that leaves processes running. */
    if (!self->has_put_off || !self->request.hurries || tg_drive_is_down(self->request.run_folder, NULL) ||
        tg_drive_is_down(self->own.checkpoint, NULL))
        return;
    bool is_restored = tg_checkpoints_restore(self, TG_AFTER_FAILURE, &error);
    tg_checkpoints_announce(self);
    if (!is_restored)
        tg_notice("%s", error.text);
}
