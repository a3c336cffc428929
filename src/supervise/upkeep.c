#include "supervise/upkeep.h"

#include <string.h>

#include "base/text.h"
#include "journal/run_files.h"
#include "os/clock.h"
#include "os/file_access.h"
#include "supervise/cleared.h"
#include "supervise/helpers.h"
#include "supervise/snapshots.h"

static const double interval = 1, interval_with_patterns = 0.5, deadline = 3600;

static void fill_request(tg_run *run) {
    const tg_settings *settings = &run->history->settings;
    const tg_attempt *last = tg_history_last(run->history);
    tg_store_request *request = &run->upkeep.request;
    TG_FORMAT(request->run_folder, "%s", run->folder->path);
    for (int i = 0; i < TG_STORE_PATTERNS && settings->checkpoints && settings->checkpoints[i]; i++)
        TG_FORMAT(request->patterns[i], "%s", settings->checkpoints[i]);
    request->keep = settings->keep;
    request->no_snapshots = settings->snapshots.off;
    request->budget = (uint64_t)(settings->keep_gigabytes * 1e9);
    request->attempt = run->history->attempt_count;
    request->step = last ? last->outcome.last_step : TG_NO_STEP;
    request->moved_on_ns = run->moved_on_ns;
    request->restore = request->disown_attempt = request->finished = request->diverged = false;
    request->in_memory.exists = false;
    memset(request->being_written, 0, sizeof request->being_written);
}

static void tend(tg_run *run) {
    run->upkeep.tended = true;
    run->upkeep.ok = tg_helper_call(&tg_store_helper, &run->upkeep.request, &run->upkeep.answer, deadline,
                                    &run->mailbox.stops, &run->upkeep.error);
}

/* On the task's thread, which has `run->upkeep` to itself. */
static void do_chores(void *context) {
    tg_run *run = context;
    if (run->upkeep.sync)
        tg_journal_sync(&run->folder->journal);
    run->upkeep.cleared = tg_cleared_look(run->folder);
    tg_run_folder_notice_sharing(run->folder);
    if (run->folder->node) /* node 0 tends the store for all */
        return;
    tg_file_access_join(run->upkeep.request.run_folder);
    tg_file_access_take(); /* even asking a file's size opens it for a moment */
    uint64_t stamp = tg_store_stamp(&run->upkeep.request);
    tg_file_access_end();
    if (stamp != run->upkeep.stamp)
        tend(run);
    run->upkeep.stamp = stamp;
}

void tg_upkeep_announce(tg_run *run) {
    for (const char *line = run->upkeep.answer.notices; *line; line += strspn(line, "\n")) {
        size_t length = strcspn(line, "\n");
        tg_run_notice(run, "%.*s", (int)length, line);
        line += length;
    }
    run->upkeep.answer.notices[0] = '\0';
}

static void take_answer(tg_run *run) {
    if (!run->upkeep.tended || !run->upkeep.ok)
        return;
    run->newest = run->upkeep.answer.newest;
    tg_attempt *last = tg_history_last(run->history);
    if (last && !run->upkeep.request.finished) {
        last->saved_step = run->newest.exists ? run->newest.step : TG_NO_STEP;
        last->saved_serial = run->newest.exists ? run->newest.serial : 0;
    }
}

void tg_upkeep_turn(tg_run *run, double now) {
    if (tg_task_collect(&run->upkeep.task, false)) {
        if (run->upkeep.tended && !run->upkeep.ok)
            tg_run_notice(run, "could not check the newest checkpoint: %s", run->upkeep.error.text);
        tg_cleared_take(run, run->upkeep.cleared, true);
        take_answer(run);
        tg_snapshots_update_newest(run);
        tg_upkeep_announce(run);
        run->upkeep.due = now + (run->history->settings.checkpoints ? interval_with_patterns : interval);
    }
    if (run->upkeep.task.running || now < run->upkeep.due)
        return;
    fill_request(run);
    run->upkeep.tended = false;
    run->upkeep.sync = run->journal_dirty;
    run->journal_dirty = false;
    tg_task_start(&run->upkeep.task, &run->mailbox, do_chores, run);
}

void tg_upkeep_pause(tg_run *run) {
    if (tg_task_collect(&run->upkeep.task, true))
        tg_upkeep_announce(run);
}

static void mark_settled(tg_run *run) {
    run->upkeep.request.settled = tg_clock_wall();
    run->upkeep.stamp = tg_store_stamp(&run->upkeep.request);
}

void tg_upkeep_follow(tg_run *run, const tg_resume_point *from) {
    run->newest = *from;
    fill_request(run);
    if (!run->folder->node)
        mark_settled(run);
}

bool tg_upkeep_settle(tg_run *run, tg_upkeep purpose, tg_error *error) {
    tg_upkeep_pause(run);
    tg_cleared_take(run, tg_cleared_look(run->folder), false);
    tg_run_folder_notice_sharing(run->folder);
    if (purpose != TG_UPKEEP_FINISH && !tg_cleared_allows_start(run, error))
        return false;
    fill_request(run);
    run->upkeep.request.finished = purpose == TG_UPKEEP_FINISH;
    run->upkeep.request.diverged =
        purpose == TG_UPKEEP_FINISH && tg_history_last(run->history)->outcome.readings.loss_is_nan;
    run->upkeep.request.restore = purpose != TG_UPKEEP_FINISH;
    run->upkeep.request.disown_attempt = purpose == TG_UPKEEP_DISOWN;
    if (purpose == TG_UPKEEP_FINISH)
        tg_run_files_remove_adapters(run->folder->path);
    tg_snapshots_settle(run, &run->upkeep.request);
    tend(run);
    take_answer(run);
    if (run->upkeep.ok && !run->upkeep.answer.failed)
        tg_snapshots_settled(run, &run->upkeep.answer);
    if (purpose == TG_UPKEEP_FINISH)
        tg_run_files_tidy(run->folder->path, run->history);
    mark_settled(run);
    if (run->upkeep.answer.failed)
        return tg_fail(error, TG_ERROR_OTHER, "the checkpoint could not be put back in its place");
    return run->upkeep.ok ||
           tg_fail(error, TG_ERROR_OTHER, "could not check the checkpoints: %s", run->upkeep.error.text);
}
