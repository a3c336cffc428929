#include "journal/run_files.h"

#include <string.h>

#include "base/text.h"
#include "disk/ours.h"
#include "journal/run_folder.h"
#include "os/lock.h"

enum { DEEPEST = 32, MOST_SHARED = 4096 };

static tg_ours_folder describe_run(const char *path, const tg_history *history) {
    char resolved[TG_PATH_MAX];
    return (tg_ours_folder){.path = path,
                            .place = TG_IN_RUN,
                            .attempts = history->attempt_count,
                            .exclusive =
                                tg_path_resolve(resolved, path, NULL) && tg_ours_is_exclusive(resolved)};
}

static bool is_plain_file(const char *path) {
    tg_file_info info;
    return tg_file_describe(path, &info, NULL) && info.kind == TG_FILE_REGULAR && !info.is_link;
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
    return (!info.is_link && is_plain_file(journal)) ||
           tg_fail(error, TG_ERROR_NOT_FOUND, "%s is not a run folder: it has no " TG_RUN_FOLDER_JOURNAL,
                   path);
}

typedef struct {
    int shared_count;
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

static void add_size(measure *self, const char *path, int depth) {
    tg_file_info info;
    if (!tg_file_describe(path, &info, NULL) || info.is_link)
        return;
    if (info.kind == TG_FILE_REGULAR && (info.links <= 1 || is_last_name(self, &info)))
        self->bytes += info.size;
    if (info.kind == TG_FILE_FOLDER && depth < DEEPEST)
        TG_EACH_ENTRY (entry, path)
            add_size(self, entry.path, depth + 1);
}

static bool measure_one(void *context, const char *path, bool may_be_shared) {
    if (!may_be_shared)
        add_size(context, path, 0);
    return true;
}

uint64_t tg_run_files_size(const char *path, const tg_history *history) {
    measure self = {0};
    tg_ours_folder run = describe_run(path, history);
    tg_ours_visit(&run, measure_one, &self);
    return self.bytes;
}

static void remove_folder(const char *path, const char *name, tg_ours_place place) {
    char folder[TG_PATH_MAX];
    if (!tg_path_join(folder, path, name, NULL))
        return;
    if (tg_ours_is_exclusive(folder))
        tg_file_remove(folder, NULL);
    else
        tg_ours_remove_with_folder(&(tg_ours_folder){.path = folder, .place = place});
}

void tg_run_files_remove_adapters(const char *path) {
    remove_folder(path, "adapters", TG_IN_ADAPTERS);
}

void tg_run_files_remove_inputs(const char *path) {
    remove_folder(path, TG_RUN_FOLDER_INPUTS, TG_IN_INPUTS);
}

typedef struct {
    tg_file locks[2 * TG_NODES_MAX];
    size_t held;
    tg_error *error;
} removal;

static bool is_lock(const char *path) {
    return tg_text_ends_with(path, ".lock");
}

static bool hold_lock(void *context, const char *path, bool may_be_shared) {
    removal *self = context;
    if (may_be_shared || !is_lock(path) || !is_plain_file(path) || self->held == TG_COUNT(self->locks))
        return true;
    bool taken = tg_lock_take(&self->locks[self->held], path, self->error);
    self->held += taken;
    return taken;
}

static void remove_mark(const char *folder) {
    char mark[TG_PATH_MAX];
    if (tg_path_join(mark, folder, TG_OURS_SHARED, NULL))
        tg_file_remove(mark, NULL);
}

static bool tidy_one(void *context, const char *path, bool may_be_shared) {
    (void)context;
    if (may_be_shared)
        remove_mark(path);
    else if (tg_text_ends_with(path, ".dropped"))
        tg_file_remove(path, NULL);
    return true;
}

void tg_run_files_tidy(const char *path, const tg_history *history) {
    tg_ours_folder run = describe_run(path, history);
    tg_ours_visit(&run, tidy_one, NULL);
}

/* While its first journal is there, a run that was half removed is still found. */
static bool remove_content(void *context, const char *path, bool may_be_shared) {
    removal *self = context;
    if (may_be_shared && !tg_folder_remove_empty(path))
        remove_mark(path);
    return may_be_shared || is_lock(path) || strcmp(tg_path_name(path), TG_RUN_FOLDER_JOURNAL) == 0 ||
           tg_file_remove(path, self->error);
}

static bool remove_lock(void *error, const char *path, bool may_be_shared) {
    return may_be_shared || !is_lock(path) || tg_file_remove(path, error);
}

bool tg_run_files_remove(const char *path, const tg_history *history, bool *others_remain, tg_error *error) {
    char journal[TG_PATH_MAX];
    removal self = {.error = error};
    tg_ours_folder run = describe_run(path, history);
    bool ok = tg_run_files_is_run(path, error) && tg_ours_visit(&run, hold_lock, &self) &&
              tg_ours_visit(&run, remove_content, &self) &&
              tg_path_join(journal, path, TG_RUN_FOLDER_JOURNAL, error) && tg_file_remove(journal, error);
    while (self.held)
        tg_file_close(&self.locks[--self.held]);
    ok = ok && tg_ours_visit(&run, remove_lock, error);
    *others_remain = ok && !tg_folder_remove_empty(path);
    return ok;
}
