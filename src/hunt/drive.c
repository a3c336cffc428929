#include "hunt/drive.h"

#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/words.h"
#include "disk/durable.h"
#include "hunt/command.h"
#include "hunt/guard.h"
#include "hunt/record.h"
#include "hunt/trial.h"
#include "journal/run_folder.h"
#include "os/lock.h"
#include "os/owner.h"

#define RECORD "hunt.json"

/* With so many trials that did not start, or that we could not judge, and no other, more would be a waste. */
enum { FRUITLESS_ROUNDS = 3 };
enum { LARGEST_RECORD = 256 << 20 };

typedef struct {
    tg_hunt *hunt;
    const char *folder;
    char *const *command;
    const tg_hunt_listener *listener;
    char record[TG_PATH_MAX], **paths;
    tg_file lock;
    tg_guard guard;
    int number, unstarted;
    bool told_of_skipping;
} driver;

static bool store(const driver *self, tg_error *error) {
    json_t *json = tg_hunt_to_json(self->hunt, self->folder);
    char *text = json_dumps(json, JSON_INDENT(1) | JSON_REAL_PRECISION(13));
    bool ok =
        text ? tg_durable_write_private(self->record, text, strlen(text), error) : tg_fail_no_memory(error);
    free(text);
    json_decref(json);
    return ok;
}

static bool load(driver *self, tg_error *error) {
    size_t got;
    char *text = tg_file_read_whole(self->record, LARGEST_RECORD, &got, error);
    json_error_t syntax;
    json_t *json = NULL;
    bool ok = text &&
              ((json = json_loadb(text, got, 0, &syntax)) ||
               tg_fail(error, TG_ERROR_OTHER, "it is damaged at line %d: %s", syntax.line, syntax.text)) &&
              tg_hunt_from_json(self->hunt, json, error);
    json_decref(json);
    free(text);
    return ok || tg_error_context(error, "cannot go on with %s", self->record);
}

/* After a kill, the last trial's processes hold the lock until they have ended. */
static bool take_lock(driver *self, tg_error *error) {
    char path[TG_PATH_MAX];
    if (!tg_path_join(path, self->folder, "hunt.lock", error))
        return false;
    tg_owner_ensure_file(path);
    return tg_lock_await(&self->lock, path, 3, error) ||
           (error->kind == TG_ERROR_BUSY &&
            tg_fail(error, TG_ERROR_BUSY, "another hunt is running in %s", self->folder));
}

static bool open_folder(driver *self, tg_error *error) {
    bool occupied = false;
    if (!tg_path_join(self->record, self->folder, RECORD, error))
        return false;
    TG_EACH_ENTRY (entry, self->folder)
        occupied |= strcmp(entry.name, "hunt.lock") != 0 && !tg_text_starts_with(entry.name, TG_OURS_PREFIX);
    if (occupied && !tg_file_exists(self->record))
        return tg_fail(error, TG_ERROR_EXISTS, "%s is not empty, and holds no hunt; name a new folder",
                       self->folder);
    return tg_run_folder_ensure(self->folder, error) &&
           tg_path_resolve(self->guard.hunt_folder, self->folder, error) && take_lock(self, error) &&
           (!tg_file_exists(self->record) || load(self, error)) && store(self, error);
}

/* A trial must not start on another hunt's output, which it would resume from or write over. */
static void choose_number(driver *self, char *folder) {
    for (;;) {
        tg_text_format(folder, TG_PATH_MAX, "%s/trial-%d", self->folder, ++self->number);
        if (tg_file_exists(folder))
            continue;
        if (!tg_hunt_is_taken(self->paths, self->number))
            return;
        if (!self->told_of_skipping)
            self->listener->notice("passing over the numbers for which a path with {run} exists already");
        self->told_of_skipping = true;
    }
}

/* Returns false, for the trial that was the last. */
static bool end(driver *self, tg_run_state state, int exit_code, const char *reason) {
    self->hunt->state = state;
    self->hunt->exit_code = exit_code;
    TG_FORMAT(self->hunt->reason, "%s", reason);
    return false;
}

static bool end_by_signal(driver *self, tg_signal signal) {
    char reason[100];
    TG_FORMAT(reason, "stopped by %s", tg_signal_name(signal));
    return end(self, TG_RUN_INTERRUPTED, tg_signal_exit_code(signal), reason);
}

static bool is_stop_asked(driver *self) {
    tg_signals_drain();
    for (tg_input input; tg_queue_take(&input);)
        if (input.kind == TG_INPUT_SIGNAL && tg_signal_is_stop(input.signal))
            return !end_by_signal(self, input.signal);
    return false;
}

static bool end_unstarted(driver *self, const tg_hunt_result *result, const char *folder) {
    char reason[sizeof self->hunt->reason];
    const tg_verdict *verdict = &result->failure.verdict;
    if (result->surely_unstarted) {
        TG_FORMAT(reason, "%s", result->failure.summary);
    } else {
        TG_FORMAT(reason,
                  "the command does not seem to start, so it has no failure rate. Each trial %s\n  %s\n  "
                  "output: %s/attempt-1/output.log",
                  result->failure.summary, verdict->evidence[0].text, folder);
        self->hunt->trial_count = self->hunt->failure_count = 0;
    }
    return end(self, TG_RUN_FAILED, result->start_code, reason);
}

static bool is_fruitless(const driver *self, int trials) {
    const tg_hunt *hunt = self->hunt;
    return trials == hunt->trial_count &&
           trials >= hunt->variant_count * (hunt->runs < FRUITLESS_ROUNDS ? hunt->runs : FRUITLESS_ROUNDS);
}

static bool take_result(driver *self, const tg_hunt_result *result, const char *folder) {
    tg_hunt *hunt = self->hunt;
    tg_error error = {TG_ERROR_NO_MEMORY, "out of memory"};
    if (result->surely_unstarted)
        return end_unstarted(self, result, folder);
    if (result->counts) {
        if (!tg_hunt_add_trial(hunt, &result->trial) ||
            (result->failure.trial && !tg_hunt_add_failure(hunt, &result->failure)) || !store(self, &error))
            return end(self, TG_RUN_FAILED, TG_EXIT_OWN_FAILURE, error.text);
        if (result->start_code && is_fruitless(self, ++self->unstarted))
            return end_unstarted(self, result, folder);
        self->listener->progress(hunt);
    }
    if (result->stopped)
        return end_by_signal(self, result->stop);
    int undecided = 0;
    for (int i = 0; i < hunt->variant_count; i++)
        undecided += tg_hunt_count(hunt, i).undecided;
    return !is_fruitless(self, undecided) ||
           end(self, TG_RUN_FAILED, 2,
               "no trial has shown a step or finished, so we cannot tell a hang from a long "
               "silence. Give --hang-after SECONDS");
}

static void note_shared(driver *self) {
    char text[2 * TG_PATH_MAX];
    if (self->hunt->shared[0] || !self->guard.shared[0])
        return;
    TG_FORMAT(self->hunt->shared, "%s", self->guard.shared);
    TG_FORMAT(text,
              "%s appeared during trial %d. If later trials would resume from it, give each its own with "
              "{run}, or name it with --checkpoint",
              self->guard.shared, self->number);
    self->listener->notice(text);
}

/* Returns whether the hunt goes on. */
static bool make_trial(driver *self) {
    static tg_hunt_result result;
    char folder[TG_PATH_MAX];
    uint32_t random = 0;
    uv_random(NULL, NULL, &random, sizeof random, 0, NULL);
    int variant = tg_hunt_next_variant(self->hunt, random);
    if (variant < 0)
        return end(self, TG_RUN_FINISHED, 0, "");
    if (is_stop_asked(self))
        return false;
    choose_number(self, folder);
    tg_hunt_order order = {self->hunt, self->command, folder, self->number, variant, self->lock};
    tg_error error, guard_error;
    if (!tg_guard_before_trial(&self->guard, &error))
        return end(self, TG_RUN_FAILED, TG_EXIT_OWN_FAILURE, error.text);
    bool ran = tg_hunt_run_trial(&order, &result, &error);
    bool guarded = tg_guard_after_trial(&self->guard, self->number, result.trained, &guard_error);
    note_shared(self);
    if (!ran)
        tg_error_context(&error, "trial %d came to no end of its own", self->number);
    bool go_on =
        ran ? take_result(self, &result, folder) : end(self, TG_RUN_FAILED, TG_EXIT_OWN_FAILURE, error.text);
    return guarded ? go_on : end(self, TG_RUN_FAILED, TG_EXIT_OWN_FAILURE, guard_error.text);
}

static bool find_paths(driver *self, tg_error *error) {
    bool ok = tg_hunt_split_paths(&self->paths, self->command + 1);
    for (int i = 0; ok && i < self->hunt->variant_count; i++)
        ok = tg_hunt_split_paths(&self->paths, self->hunt->variants[i].variables);
    self->guard.paths = self->paths;
    return ok || tg_fail_no_memory(error);
}

bool tg_hunt_drive(tg_hunt *hunt, const char *folder, char *const *command, const tg_hunt_listener *listener,
                   tg_error *error) {
    static driver state; /* the thread that waits for signals outlives this call */
    driver *self = &state;
    self->hunt = hunt;
    self->folder = folder;
    self->command = command;
    self->listener = listener;
    self->lock = TG_NO_FILE;
    self->guard.named = hunt->settings.checkpoints;
    self->guard.notice = listener->notice;
    bool ok = find_paths(self, error) && open_folder(self, error);
    if (ok) {
        ok = tg_guard_start(&self->guard, error) && tg_queue_open(error);
        self->number = hunt->trial_count ? hunt->trials[hunt->trial_count - 1].number : 0;
        while (ok && make_trial(self))
            continue;
        tg_guard_finish(&self->guard);
    }
    tg_error failure;
    if (ok && !store(self, &failure))
        listener->notice(failure.text);
    tg_file_close(&self->lock);
    tg_words_free(&self->paths);
    return ok;
}
