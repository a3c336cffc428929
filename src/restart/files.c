#include "restart/files.h"

#include <stdlib.h>
#include <string.h>

#include "ledger/date.h"
#include "ledger/held.h"
#include "os/clock.h"
#include "os/owner.h"
#include "os/startup.h"
#include "watch/process_scan.h"

static const double deadline = 3600;

struct tg_files {
    const tg_context *run;
    char folder[TG_PATH_MAX];
    bool is_restart;
    int64_t next_step; /* past which a set of held files can go, or 0 */
    char unknown_checkpoint[TG_PATH_MAX];
    tg_error unsettled; /* why files are still missing that an attempt's top removed */

    /* While the task runs, it has these to itself. */
    tg_task task;
    tg_held_request request;
    tg_held_answer answer;
};

static void serve(void *request, void *answer) {
    tg_held_serve(request, answer);
}

const tg_helper tg_files_helper = {"files", sizeof(tg_held_request), sizeof(tg_held_answer), serve};

static bool has_shell(const char *program) {
    static const char *const in_python[] = {"torchrun", "accelerate", "yolo", "deepspeed", "uv"};
    for (size_t at = 0; at < TG_COUNT(in_python); at++)
        if (strcmp(tg_path_name(program), in_python[at]) == 0)
            return false;
    return !tg_process_scan_is_python(program) && !tg_text_ends_with(program, ".py");
}

/* The seed is in the ledger's first entry. */
static bool begin_ledger(const char *folder, tg_figure *seed, tg_error *error) {
    char path[TG_PATH_MAX], start[256] = "";
    size_t got;
    uint32_t number = 0;
    if (!tg_owner_ensure_folder(folder, error) || !tg_path_join(path, folder, TG_LEDGER_FILE, error))
        return false;
    const char *name =
        tg_file_read_part(path, 0, start, sizeof start - 1, &got, NULL) ? strchr(start, '=') : NULL;
    if (name)
        number = (uint32_t)strtoull(name + 1, NULL, 10);
    else
        uv_random(NULL, NULL, &number, sizeof number, 0, NULL);
    TG_FORMAT(seed->text, "%u", number ? number : 1);
    return name ||
           tg_ledger_add(folder,
                         (tg_entry){.kind = TG_ENTRY_BEGIN, .size = TG_LEDGER_VERSION, .name = seed->text},
                         error);
}

static void put_first_on_path(const char *folder) {
    char theirs[32768], path[sizeof theirs + TG_PATH_MAX];
    size_t size = sizeof theirs;
    if (!strstr(folder, tg_startup_path_separator) && uv_os_getenv("PATH", theirs, &size) == 0 &&
        TG_FORMAT(path, "%s%s%s", folder, tg_startup_path_separator, theirs))
        uv_os_setenv("PATH", path);
}

static void add_root(tg_held_request *request, int *count, const char *word) {
    tg_file_info info;
    char path[TG_PATH_MAX];
    word = strchr(word, '=') ? strchr(word, '=') + 1 : word;
    if (*count == TG_HELD_ROOTS || !*word || !tg_path_absolute(path, word, NULL))
        return;
    if (tg_file_describe(path, &info, NULL) && info.kind == TG_FILE_FOLDER)
        tg_text_format(request->roots[(*count)++], TG_PATH_MAX, "%s", path);
}

static void copy_command(tg_held_request *request, char *const *command) {
    tg_text text = TG_TEXT(request->command), python = TG_TEXT(request->python);
    for (char *const *word = command; *word; word++) {
        char script[1 << 14] = "";
        tg_file_info info;
        size_t got;
        if (tg_file_describe(*word, &info, NULL) && info.kind == TG_FILE_REGULAR)
            tg_file_read_part(*word, 0, script, sizeof script - 1, &got, NULL);
        tg_text_add(&text, "%s\n", *word);
        tg_text_add(tg_text_ends_with(*word, ".py") ? &python : &text, "%s\n", script);
    }
}

static void name_roots(tg_held_request *request, const tg_context *run) {
    char folder[TG_PATH_MAX];
    int count = 0;
    memset(request->roots, 0, sizeof request->roots);
    for (char *const *word = run->command + 1; *word; word++)
        add_root(request, &count, *word);
    for (char **pattern = run->history->settings.checkpoints; pattern && *pattern; pattern++) {
        tg_path_parent(folder, *pattern);
        add_root(request, &count, folder);
    }
}

tg_files *tg_files_open(const tg_context *run) {
    tg_files *self = run->history->settings.hunt.is_trial ? NULL : calloc(1, sizeof *self);
    char commands[TG_PATH_MAX];
    tg_figure seed;
    tg_error error;
    if (!self)
        return NULL;
    tg_held_request *request = &self->request;
    self->run = run;
    TG_FORMAT(request->run_folder, "%s", run->folder->path);
    TG_FORMAT(request->own_folder, "%s", run->folder->own);
    tg_path_resolve(request->working_folder, ".", NULL);
    request->run_started = run->history->started;
    request->has_shell = has_shell(run->command[0]);
    request->looks_around = !run->folder->node;
    if (!tg_path_join(self->folder, run->folder->own, TG_LEDGER_FOLDER, &error) ||
        !begin_ledger(self->folder, &seed, &error)) {
        tg_notice("we cannot follow the job's files: %s", error.text);
        self->folder[0] = '\0';
        return self;
    }
    uv_os_setenv("TRAINGUARD_SEED", seed.text);
    if (!getenv("PYTHONHASHSEED")) /* the order of a set of class names must not change in mid-run */
        uv_os_setenv("PYTHONHASHSEED", seed.text);
    if (request->has_shell && tg_date_install(commands, self->folder))
        put_first_on_path(commands);
    return self;
}

static void call(void *context) {
    tg_files *self = context;
    tg_error error;
    if (!tg_helper_call(&tg_files_helper, &self->request, &self->answer, deadline, tg_queue_stops(), &error))
        self->answer.error = error;
}

static void describe(tg_files *self, tg_held_task task, int64_t step) {
    const tg_attempt *last = tg_history_last(self->run->history);
    tg_held_request *request = &self->request;
    request->task = task;
    request->attempt = self->run->history->attempt_count;
    request->step = step;
    request->has_trained = last && step > 0 && step > last->from_step && last->resume != TG_RESUME_FAILED;
    request->is_disowned =
        last && (last->from_script || last->falls_back) && last->resume == TG_RESUME_FAILED;
    request->seconds = last ? last->outcome.seconds : 0;
    /* The journal does not have the end of an attempt that went down with its supervisor. */
    request->attempt_ended =
        last && last->outcome.exit.words[0] ? last->started + last->outcome.seconds : tg_clock_wall();
}

static void take_answer(tg_files *self) {
    self->next_step = self->answer.next_step;
    tg_notice_lines(self->answer.notices);
}

static bool ask(tg_files *self, tg_held_task task, tg_error *error) {
    const tg_attempt *last = tg_history_last(self->run->history);
    if (tg_task_collect(&self->task, true))
        take_answer(self);
    describe(self, task, last ? last->outcome.last_step : TG_NO_STEP);
    call(self);
    take_answer(self);
    return self->answer.ok || tg_fail(error, self->answer.error.kind, "%s", self->answer.error.text);
}

void tg_files_undo_top(tg_files *self) {
    tg_error error;
    /* Nothing is held before the second attempt is about to start. */
    if (self && self->run->history->attempt_count > 1 && !ask(self, TG_HELD_SETTLE, &error))
        self->unsettled = error;
}

static bool names_checkpoint(const tg_settings *settings) {
    for (char **word = settings->resume_with; word && *word; word++)
        if (strstr(*word, TG_CHECKPOINT_MARK))
            return true;
    return false;
}

bool tg_files_secure(tg_files *self, tg_plan *plan) {
    if (!self || !(self->is_restart = self->run->history->attempt_count > 0))
        return true;
    self->request.starts_over = !plan->from.exists;
    name_roots(&self->request, self->run);
    copy_command(&self->request, self->run->command);
    tg_error error = self->unsettled;
    if (error.text[0] || !ask(self, TG_HELD_SECURE, &error)) {
        TG_FORMAT(plan->reason, "a restart could harm the job's files, and we cannot keep them safe: %.500s",
                  error.text);
        return false;
    }
    TG_FORMAT(self->unknown_checkpoint, "%s", self->answer.newest);
    return true;
}

const char *tg_files_unknown_checkpoint(const tg_files *self) {
    return self ? self->unknown_checkpoint : "";
}

void tg_files_attach(const tg_files *self, tg_files_board *board, const tg_plan *plan) {
    if (!self)
        return;
    TG_FORMAT(board->folder, "%s", self->folder);
    TG_FORMAT(board->own_folder, "%s", self->run->folder->own);
    TG_FORMAT(board->working_folder, "%s", self->request.working_folder);
    board->run_started_ns = (int64_t)(self->run->history->started * 1e9);
    board->has_shell = self->request.has_shell;
    board->is_restart = self->is_restart;
    board->hides_folders =
        plan->route == TG_ROUTE_FROM_ZERO || plan->route == TG_ROUTE_ADAPTER ||
        (plan->route == TG_ROUTE_OPTION && strstr(self->run->history->ways.option, TG_CHECKPOINT_MARK)) ||
        (plan->route == TG_ROUTE_ARGUMENTS && names_checkpoint(&self->run->history->settings));
    uv_env_item_t *items = NULL;
    int count = 0;
    uv_os_environ(&items, &count);
    for (int at = 0; at < count && at < TG_FILES_VARIABLES; at++) {
        uint64_t hash =
            tg_text_hash(tg_text_hash(TG_HASH_START, items[at].name, strlen(items[at].name)), "=", 1);
        board->variables[at] = tg_text_hash(hash, items[at].value, strlen(items[at].value)) >> 1;
    }
    uv_os_free_environ(items, count);
}

void tg_files_tick(tg_files *self, const tg_attempt_context *attempt) {
    if (!self)
        return;
    tg_files_board *board = &attempt->channel->block->files;
    int64_t step = attempt->channel->block->step;
    if (tg_task_collect(&self->task, false)) {
        int64_t asked_at = self->request.step;
        take_answer(self);
        self->next_step = self->next_step < asked_at ? 0 : self->next_step;
    }
    if (self->task.running || !self->next_step || step <= self->next_step || !board->rejoined)
        return;
    describe(self, TG_HELD_PASS, step);
    self->next_step = 0;
    tg_task_start(&self->task, call, self);
}

void tg_files_close(tg_files *self, bool finished) {
    tg_error error;
    if (!self)
        return;
    self->request.keeps_ledger = tg_history_kept_jump(self->run->history, true) != NULL;
    if (self->run->history->attempt_count > 1 || self->is_restart) {
        if (!ask(self, finished ? TG_HELD_FINISH : TG_HELD_STOP, &error))
            tg_notice("%s", error.text);
    } else if (finished && self->folder[0] && !self->request.keeps_ledger) {
        tg_file_remove(self->folder, NULL);
    }
}
