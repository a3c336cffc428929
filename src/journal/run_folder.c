#include "journal/run_folder.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/text.h"
#include "disk/durable.h"
#include "journal/claim.h"
#include "journal/merge.h"
#include "journal/node_lease.h"
#include "journal/run_parents.h"
#include "journal/stop_requests.h"
#include "os/clock.h"
#include "os/lock.h"
#include "os/owner.h"

static const double tree_patience = 30;

bool tg_run_folder_node_file(char *out, const char *path, tg_node_file file, int node, tg_error *error) {
    static const char *const stems[] = {"journal", "supervisor", "job"};
    tg_figure name;
    TG_FORMAT(name.text, "%s.%d.%s", stems[file], node, file == TG_NODE_JOURNAL ? "jsonl" : "lock");
    return tg_path_join(out, path, name.text, error);
}

bool tg_run_folder_make(char *out, tg_error *error) {
    char parent[TG_PATH_MAX], stamp[32];
    if (!tg_run_parents_choose(parent, false, error))
        return false;
    time_t now = time(NULL);
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime(&now));
    tg_error failure;
    for (int serial = 1;; serial++) {
        tg_text name = tg_text_over(out, TG_PATH_MAX);
        tg_text_add(&name, "%s/%s", parent, stamp);
        if (serial > 1)
            tg_text_add(&name, "-%d", serial);
        if (tg_owner_make_folder(out, &failure))
            return true;
        if (failure.kind != TG_ERROR_EXISTS)
            return tg_fail(error, failure.kind, "%s", failure.text);
    }
}

typedef struct {
    char *path;
    int64_t started;
    char parent[TG_PATH_MAX];
} latest_run;

/* A run's lock file is made at its start and never written, so its time is the start's, in any time zone. */
static bool consider(void *context, const char *name) {
    latest_run *latest = context;
    char lock[TG_PATH_MAX];
    tg_file_info info;
    if (tg_path_join(lock, latest->parent, name, NULL) &&
        tg_run_folder_node_file(lock, lock, TG_NODE_LOCK, 0, NULL) && tg_file_describe(lock, &info, NULL) &&
        (info.modified_ns > latest->started ||
         (info.modified_ns == latest->started && strcmp(name, tg_path_name(latest->path)) > 0))) {
        latest->started = info.modified_ns;
        tg_text_format(latest->path, TG_PATH_MAX, "%s/%s", latest->parent, name);
    }
    return true;
}

bool tg_run_folder_choose(char *out, const char *given, tg_error *error) {
    if (given)
        return tg_path_join(out, "", given, error);
    latest_run latest = {.path = out, .started = -1};
    out[0] = '\0';
    for (tg_run_parent each = 0; each < TG_RUN_PARENT_COUNT; each++)
        if (tg_run_parents_find(latest.parent, each))
            tg_folder_list(latest.parent, consider, &latest, NULL);
    return out[0] ||
           tg_fail(error, TG_ERROR_NOT_FOUND,
                   "there is no run under " TG_OURS_RUNS "/ here. Name a run folder, or start a run with: "
                   "trainguard run -- COMMAND...");
}

/* An attempt with no recorded end was cut off along with its supervisor. */
static void settle(tg_history *history, bool supervised) {
    if (supervised)
        history->state = history->state == TG_RUN_FINISHED ? TG_RUN_FINISHED : TG_RUN_RUNNING;
    for (int i = 0; history->settings.node_count && i < history->attempt_count; i++)
        if (!history->attempts[i].host[0]) /* one node's own outcome is not the attempt's */
            history->attempts[i].outcome.ended = TG_ENDED_NOT_YET;
    for (int i = 0; i < history->attempt_count - supervised; i++)
        if (history->attempts[i].outcome.ended == TG_ENDED_NOT_YET)
            history->attempts[i].outcome.ended = TG_ENDED_INTERRUPTED;
    if (supervised || history->state != TG_RUN_RUNNING)
        return;
    const tg_attempt *last = tg_history_last(history);
    history->state = last && last->outcome.ended == TG_ENDED_FINISHED ? TG_RUN_FINISHED : TG_RUN_INTERRUPTED;
    if (history->state == TG_RUN_INTERRUPTED)
        TG_FORMAT(history->reason, "the supervisor was killed, or the machine went down");
}

/* Node 0 need not be the first to arrive. */
static bool find_journal(char *out, const char *path, tg_error *error) {
    tg_file_info info;
    bool has_nodes = tg_path_join(out, path, TG_NODES_FOLDER, NULL) && tg_file_describe(out, &info, NULL);
    for (int node = 0; node < (has_nodes ? TG_NODES_MAX : 1); node++) {
        if (!tg_run_folder_node_file(out, path, TG_NODE_JOURNAL, node, error))
            return false;
        if (tg_file_describe(out, &info, NULL) && (info.size || !has_nodes))
            return true;
    }
    return tg_fail(error, TG_ERROR_NOT_FOUND, "%s is not a run folder: it has no " TG_RUN_FOLDER_JOURNAL,
                   path);
}

bool tg_run_folder_read(const char *path, tg_history *history, tg_error *error) {
    char journal[TG_PATH_MAX], lock[TG_PATH_MAX];
    tg_file_info info;
    if (!tg_run_folder_node_file(lock, path, TG_NODE_LOCK, 0, error) ||
        !tg_file_describe(path, &info, error) || !find_journal(journal, path, error))
        return false;
    /* The lock first: a supervisor that ends in between has by then journaled its end. */
    bool supervised = tg_lock_is_held(lock);
    if (!tg_journal_replay(journal, history, error) ||
        (history->settings.node_count && !tg_merge_nodes(path, history, &supervised, error)))
        return false;
    settle(history, supervised);
    return true;
}

static bool take_lock(tg_run_folder *folder, const char *shown, tg_error *error) {
    char path[TG_PATH_MAX];
    if (!tg_run_folder_node_file(path, folder->path, TG_NODE_LOCK, 0, error))
        return false;
    tg_owner_ensure_file(path);
    return tg_lock_take(&folder->lock, path, error) ||
           (error->kind == TG_ERROR_BUSY &&
            tg_fail(error, TG_ERROR_BUSY, "another trainguard is running in %s", shown));
}

static bool take_tree_lock(tg_run_folder *folder, const char *shown, tg_error *error) {
    char path[TG_PATH_MAX];
    if (!tg_run_folder_node_file(path, folder->path, TG_NODE_JOB_LOCK, folder->node, error))
        return false;
    tg_owner_ensure_file(path);
    for (double until = tg_clock_now() + tree_patience; !tg_lock_take(&folder->tree_lock, path, error);) {
        if (error->kind != TG_ERROR_BUSY) /* a node's seat does without locks, but the keeper wants a file */
            return folder->node_count && tg_file_open(&folder->tree_lock, path, TG_OPEN_APPEND, error);
        if (tg_clock_now() > until)
            return tg_fail(error, TG_ERROR_BUSY, "processes of the last attempt in %s have not ended yet",
                           shown);
        tg_clock_sleep(0.02);
    }
    return true;
}

static bool holds(const char *folder, const char *name) {
    char path[TG_PATH_MAX];
    tg_file_info info;
    return tg_path_join(path, folder, name, NULL) && tg_file_describe(path, &info, NULL);
}

/* A run may share the job's output folder, but we write into these and clear them. */
static bool check_unused(const char *path, tg_error *error) {
    static const char *const ours[] = {"generations", "adapters", "attempt-1"};
    if (!path[0])
        return tg_fail(error, TG_ERROR_OTHER, "the run folder's name is empty");
    for (size_t i = 0; i < TG_COUNT(ours) && !holds(path, TG_RUN_FOLDER_JOURNAL); i++)
        if (holds(path, ours[i]))
            return tg_fail(error, TG_ERROR_EXISTS,
                           "%s cannot be a run folder: it has a '%s' of its own, and we need that name", path,
                           ours[i]);
    return true;
}

bool tg_run_folder_ensure(const char *path, tg_error *error) {
    char work[TG_PATH_MAX];
    tg_file_info info;
    bool is_new = !tg_file_describe(path, &info, NULL);
    if (!tg_owner_ensure_folder(path, error) || !tg_path_join(work, path, TG_OURS_WORK, error) ||
        !tg_owner_ensure_folder(work, error))
        return false;
    if (is_new && tg_path_resolve(work, path, NULL) && !tg_ours_is_exclusive(work) &&
        tg_path_join(work, path, TG_OURS_UNSHARED, NULL))
        tg_owner_ensure_file(work);
    return true;
}

static bool check_count(const tg_history *history, int count, const char *path, tg_error *error) {
    int stored = history->settings.node_count;
    return !history->attempt_count || stored == count ||
           tg_fail(error, TG_ERROR_EXISTS,
                   "%s holds a run on %d node%s, and this is one on %d; name a new folder", path,
                   stored ? stored : 1, stored ? "s" : "", count ? count : 1);
}

/* Before a stranger has a seat, from which it could end the run. */
static bool check_nodes(const char *path, int count, tg_error *error) {
    char journal[TG_PATH_MAX];
    tg_history *first = calloc(1, sizeof *first);
    if (!first)
        return tg_fail_no_memory(error);
    bool ok = !find_journal(journal, path, NULL) || !tg_journal_replay(journal, first, NULL) ||
              check_count(first, count, path, error);
    tg_history_free(first);
    free(first);
    return ok;
}

bool tg_run_folder_join(tg_run_folder *folder, const char *path, const tg_launcher *placement,
                        tg_history *history, tg_error *error) {
    char journal[TG_PATH_MAX], parent[TG_PATH_MAX];
    if (!check_unused(path, error) || !tg_run_folder_ensure(path, error) ||
        !tg_path_resolve(folder->path, path, error))
        return false;
    bool seated = placement->count ? check_nodes(path, placement->count, error) &&
                                         tg_node_lease_take(folder, placement, path, error)
                                   : take_lock(folder, path, error);
    if (!seated || !take_tree_lock(folder, path, error) ||
        !tg_run_folder_node_path(folder->own, folder->path, folder->node, error) ||
        !tg_run_folder_node_file(journal, folder->path, TG_NODE_JOURNAL, folder->node, error) ||
        !tg_journal_open(&folder->journal, journal, error))
        return false;
    tg_path_parent(parent, folder->path);
    tg_file_sync_path(folder->path, NULL);
    tg_file_sync_path(parent, NULL);
    if (tg_journal_replay(journal, history, error))
        settle(history, false);
    else if (error->kind != TG_ERROR_NOT_FOUND)
        return false;
    if (!check_count(history, folder->node_count, path, error))
        return false;
    history->settings.node_count = folder->node_count;
    history->settings.node = folder->node;
    return true;
}

bool tg_run_folder_take(tg_run_folder *folder, const char *path, tg_history *history, tg_error *error) {
    return tg_run_folder_join(folder, path, &(tg_launcher){0}, history, error);
}

bool tg_run_folder_put_back(tg_run_folder *folder, tg_error *error) {
    char journal[TG_PATH_MAX];
    if (!tg_run_folder_ensure(folder->path, error) ||
        !tg_path_join(journal, folder->path, TG_RUN_FOLDER_JOURNAL, error))
        return false;
    tg_file_close(&folder->lock);
    tg_file_close(&folder->tree_lock);
    tg_stop_requests_open(folder->path);
    return take_lock(folder, folder->path, error) && take_tree_lock(folder, folder->path, error) &&
           tg_durable_rescue(&folder->journal.file, journal, error);
}

typedef struct {
    const char *path;
    bool is_shared;
} sharing;

static bool look_for_the_jobs(void *context, const char *name) {
    sharing *self = context;
    self->is_shared = !tg_ours_is_used(self->path, name) && strcmp(name, TG_RUN_FOLDER_REPORT) != 0;
    return !self->is_shared;
}

void tg_run_folder_notice_sharing(const tg_run_folder *folder) {
    char mark[TG_PATH_MAX];
    sharing look = {.path = folder->path};
    if (holds(folder->path, TG_OURS_UNSHARED) &&
        tg_folder_list(folder->path, look_for_the_jobs, &look, NULL) && look.is_shared &&
        tg_path_join(mark, folder->path, TG_OURS_UNSHARED, NULL) && tg_file_remove(mark, NULL))
        tg_owner_open_up(folder->path);
}

void tg_run_folder_release(tg_run_folder *folder) {
    tg_node_lease_leave(folder);
    tg_journal_close(&folder->journal);
    tg_file_close(&folder->tree_lock);
    tg_file_close(&folder->lock);
}

bool tg_run_folder_claim(const tg_run_folder *folder, const char *name) {
    if (!folder->node_count)
        return true;
    json_t *note = json_pack("{s:i}", "node", folder->node);
    bool ours = tg_claim_make(folder->path, name, note, NULL);
    json_decref(note);
    return ours;
}

bool tg_run_folder_node_path(char *out, const char *path, int node, tg_error *error) {
    tg_figure name;
    TG_FORMAT(name.text, "node-%d", node);
    return node ? tg_path_join(out, path, name.text, error) : tg_path_join(out, "", path, error);
}

bool tg_run_folder_attempt_path(char *out, const char *path, int attempt, const char *name, tg_error *error) {
    char inner[128];
    TG_FORMAT(inner, TG_OURS_PREFIX "attempt-%d", attempt);
    size_t unused = holds(path, inner) ? 0 : strlen(TG_OURS_PREFIX);
    TG_FORMAT(inner, TG_OURS_PREFIX "attempt-%d%s%s", attempt, name[0] ? "/" : "", name);
    return tg_path_join(out, path, inner + unused, error);
}

bool tg_run_folder_make_attempt(char *out, const char *path, int attempt, tg_error *error) {
    char name[64];
    TG_FORMAT(name, TG_OURS_PREFIX "attempt-%d", attempt);
    const char *usual = name + strlen(TG_OURS_PREFIX);
    bool is_taken = !tg_ours_is_exclusive(path) && holds(path, usual);
    return tg_owner_ensure_folder(path, error) && tg_path_join(out, path, is_taken ? name : usual, error) &&
           tg_owner_ensure_folder(out, error);
}

bool tg_run_folder_free_name(char *out, const char *path, const char *name, tg_error *error) {
    char other[128];
    TG_FORMAT(other, TG_OURS_PREFIX "%s", name);
    bool is_taken =
        holds(path, name) && !tg_ours_is_entry(&(tg_ours_folder){.path = path, .place = TG_IN_RUN}, name);
    return tg_path_join(out, path, is_taken ? other : name, error);
}
