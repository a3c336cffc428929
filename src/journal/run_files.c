#include "journal/run_files.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/words.h"
#include "journal/claim.h"
#include "journal/run_folder.h"
#include "journal/samples.h"
#include "journal/stop_requests.h"
#include "os/lock.h"

enum { DEEPEST = 32, MOST_SHARED = 4096 };

/* In the order of removal. While its first journal is there, a run that was half removed is still found. */
typedef enum { CONTENT, FIRST_JOURNAL, LOCK, NOT_OURS } role;

/* The N of a name that is `start`, N and `end`; else -1. */
static long long number_in(const char *name, const char *start, const char *end) {
    char *rest;
    if (!tg_text_starts_with(name, start) || !isdigit((unsigned char)name[strlen(start)]))
        return -1;
    long long number = strtoll(name + strlen(start), &rest, 10);
    return strcmp(rest, end) == 0 ? number : -1;
}

static bool is_plain(const char *path, tg_file_kind kind) {
    tg_file_info info;
    return tg_file_describe(path, &info, NULL) && info.kind == kind && !info.is_link;
}

/* A job could give a folder of its own one of these names, so in them too only what we name is ours. */
static const struct {
    const char *name, *starts[8];
} shared_folders[] = {
    {"adapters", {"call-", "choice-", "tracker-", "claims"}},
    {"generations", {"ranks"}},
    {TG_NODES_FOLDER, {"post-", ".post-", "seat-", "decision-", "event-", "requeue-"}},
    {TG_RUN_FOLDER_INPUTS, {"index.json", "copy-"}},
};
enum { ADAPTERS, GENERATIONS, NODES, INPUTS };

static bool is_ours_inside(size_t shared, const char *name) {
    for (const char *const *start = shared_folders[shared].starts; *start; start++)
        if (tg_text_starts_with(name, *start))
            return true;
    size_t digits = strspn(name, "0123456789");
    bool is_save = digits >= 6 && (!name[digits] || strcmp(name + digits, ".dropped") == 0);
    bool is_staged_claim = name[0] == '.' && strspn(name + 1, "0123456789abcdef") == 16 && !name[17];
    return tg_text_starts_with(name, ".trainguard-") || (shared == GENERATIONS && is_save) ||
           (shared == NODES && is_staged_claim);
}

static role role_of(const char *path, const char *name, const tg_history *history) {
    static const char *const plain[] = {"hardware-evidence.txt", TG_STOP_REQUESTS, TG_RUN_FOLDER_ALLOCATIONS};
    for (size_t i = 0; i < TG_COUNT(plain); i++)
        if (strcmp(name, plain[i]) == 0)
            return CONTENT;
    if (strcmp(name, TG_RUN_FOLDER_JOURNAL) == 0)
        return FIRST_JOURNAL;
    if (number_in(name, "supervisor.", ".lock") >= 0 || number_in(name, "job.", ".lock") >= 0)
        return LOCK;
    int nodes = history->settings.node_count ? history->settings.node_count : 1;
    long long attempt = number_in(name, "attempt-", ""), node = number_in(name, "node-", ""),
              journal = number_in(name, "journal.", ".jsonl"),
              samples = number_in(name, "samples.", ".jsonl");
    return (attempt > 0 && attempt <= history->attempt_count) || (node > 0 && node < nodes) ||
                   (journal > 0 && journal < nodes) ||
                   (samples >= 0 && samples < nodes && tg_samples_are_ours(path, (int)samples))
               ? CONTENT
               : NOT_OURS;
}

typedef struct {
    const char *path;
    const tg_history *history;
    role wanted;
    size_t shared;
    char **names; /* from the run's folder */
} listing;

static bool list_name(void *context, const char *name) {
    listing *self = context;
    return role_of(self->path, name, self->history) != self->wanted || tg_words_add(&self->names, "%s", name);
}

static bool list_inner_name(void *context, const char *name) {
    listing *self = context;
    return !is_ours_inside(self->shared, name) ||
           tg_words_add(&self->names, "%s/%s", shared_folders[self->shared].name, name);
}

static void list_inside(listing *self, size_t shared) {
    char folder[TG_PATH_MAX];
    self->shared = shared;
    if (tg_path_join(folder, self->path, shared_folders[shared].name, NULL) &&
        is_plain(folder, TG_FILE_FOLDER))
        tg_folder_list(folder, list_inner_name, self, NULL);
}

/* The caller frees the words. */
static char **list_ours(const char *path, const tg_history *history, role wanted) {
    listing self = {.path = path, .history = history, .wanted = wanted};
    tg_folder_list(path, list_name, &self, NULL);
    for (size_t shared = 0; wanted == CONTENT && shared < TG_COUNT(shared_folders); shared++)
        if (shared != NODES || history->settings.node_count)
            list_inside(&self, shared);
    return self.names;
}

bool tg_run_files_is_run(const char *path, tg_error *error) {
    char parent[TG_PATH_MAX], named[TG_PATH_MAX], journal[TG_PATH_MAX];
    tg_file_info info;
    /* With a slash after it, a link passes for its target. */
    size_t length = strlen(path);
    while (length > 1 && strchr("/\\", path[length - 1]))
        length--;
    TG_FORMAT(named, "%.*s", (int)length, path);
    if (!tg_file_describe(named, &info, error) || !tg_path_join(journal, named, TG_RUN_FOLDER_JOURNAL, error))
        return false;
    if (info.is_link && tg_path_resolve(parent, named, NULL))
        return tg_fail(error, TG_ERROR_OTHER, "%s is a link to %s", named, parent);
    return (!info.is_link && is_plain(journal, TG_FILE_REGULAR)) ||
           tg_fail(error, TG_ERROR_NOT_FOUND, "%s is not a run folder: it has no " TG_RUN_FOLDER_JOURNAL,
                   path);
}

typedef struct {
    char path[TG_PATH_MAX];
    int depth, shared_count;
    uint64_t bytes;
    struct {
        uint64_t inode, unseen; /* of its names */
    } shared[MOST_SHARED];
} measure;

static bool is_last_name(measure *self, const tg_file_info *info) {
    for (int i = 0; i < self->shared_count; i++)
        if (self->shared[i].inode == info->inode)
            return --self->shared[i].unseen == 0;
    if (self->shared_count < MOST_SHARED) {
        self->shared[self->shared_count].inode = info->inode;
        self->shared[self->shared_count++].unseen = info->links - 1;
    }
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEEPEST */
static bool add_size(void *context, const char *name) {
    measure *self = context;
    size_t length = strlen(self->path);
    tg_file_info info;
    if (tg_text_format(self->path + length, sizeof self->path - length, "/%s", name) &&
        tg_file_describe(self->path, &info, NULL) && !info.is_link) {
        if (info.kind == TG_FILE_REGULAR && (info.links <= 1 || is_last_name(self, &info)))
            self->bytes += info.size;
        if (info.kind == TG_FILE_FOLDER && self->depth < DEEPEST) {
            self->depth++;
            tg_folder_list(self->path, add_size, self, NULL);
            self->depth--;
        }
    }
    self->path[length] = '\0';
    return true;
}

uint64_t tg_run_files_size(const char *path, const tg_history *history) {
    measure self = {0};
    TG_FORMAT(self.path, "%s", path);
    for (role each = CONTENT; each < NOT_OURS; each++) {
        char **names = list_ours(path, history, each);
        for (char **name = names; name && *name; name++)
            add_size(&self, *name);
        tg_words_free(&names);
    }
    return self.bytes;
}

/* Frees `names`. */
static bool remove_all(const char *path, char **names, tg_error *error) {
    char file[TG_PATH_MAX];
    bool ok = true;
    for (char **name = names; ok && name && *name; name++)
        ok = tg_path_join(file, path, *name, error) && tg_file_remove(file, error);
    tg_words_free(&names);
    return ok;
}

static bool remove_if_empty(const char *folder) {
    uv_fs_t request;
    if (!is_plain(folder, TG_FILE_FOLDER)) /* Windows would remove a link */
        return false;
    bool removed = uv_fs_rmdir(NULL, &request, folder, NULL) == 0;
    uv_fs_req_cleanup(&request);
    return removed;
}

static void remove_shared_if_empty(const char *path, size_t shared) {
    char folder[TG_PATH_MAX];
    if (tg_path_join(folder, path, shared_folders[shared].name, NULL))
        remove_if_empty(folder);
}

static void remove_shared(const char *path, size_t shared) {
    listing self = {.path = path};
    list_inside(&self, shared);
    remove_all(path, self.names, NULL);
    remove_shared_if_empty(path, shared);
}

void tg_run_files_remove_adapters(const char *path) {
    remove_shared(path, ADAPTERS);
}

void tg_run_files_remove_inputs(const char *path) {
    remove_shared(path, INPUTS);
}

bool tg_run_files_remove(const char *path, const tg_history *history, bool *others_remain, tg_error *error) {
    char **names = list_ours(path, history, LOCK), file[TG_PATH_MAX];
    tg_file locks[2 * TG_NODES_MAX];
    size_t held = 0;
    bool ok = tg_run_files_is_run(path, error);
    for (char **name = names; ok && name && *name && held < TG_COUNT(locks); name++)
        if ((ok = tg_path_join(file, path, *name, error)) && is_plain(file, TG_FILE_REGULAR))
            held += ok = tg_lock_take(&locks[held], file, error);
    tg_words_free(&names);
    ok = ok && remove_all(path, list_ours(path, history, CONTENT), error);
    for (size_t shared = 0; ok && shared < TG_COUNT(shared_folders); shared++)
        remove_shared_if_empty(path, shared);
    ok = ok && tg_path_join(file, path, TG_RUN_FOLDER_JOURNAL, error) && tg_file_remove(file, error);
    while (held)
        tg_file_close(&locks[--held]);
    ok = ok && remove_all(path, list_ours(path, history, LOCK), error);
    *others_remain = ok && !remove_if_empty(path);
    return ok;
}
