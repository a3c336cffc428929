#include "journal/run_files.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/words.h"
#include "journal/run_folder.h"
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

static role role_of(const char *name, const tg_history *history) {
    static const char *const plain[] = {"generations", "adapters", "hardware-evidence.txt", TG_STOP_REQUESTS,
                                        TG_RUN_FOLDER_ALLOCATIONS};
    for (size_t i = 0; i < TG_COUNT(plain); i++)
        if (strcmp(name, plain[i]) == 0)
            return CONTENT;
    if (strcmp(name, TG_RUN_FOLDER_JOURNAL) == 0)
        return FIRST_JOURNAL;
    if (number_in(name, "supervisor.", ".lock") >= 0 || number_in(name, "job.", ".lock") >= 0)
        return LOCK;
    if (number_in(name, "samples.", ".jsonl") >= 0)
        return CONTENT;
    long long attempt = number_in(name, "attempt-", ""), node = number_in(name, "node-", "");
    int nodes = history->settings.node_count;
    return (attempt > 0 && attempt <= history->attempt_count) || (node > 0 && node < nodes) ||
                   (nodes && strcmp(name, "nodes") == 0) || number_in(name, "journal.", ".jsonl") > 0 ||
                   number_in(name, "samples.", ".jsonl") >= 0
               ? CONTENT
               : NOT_OURS;
}

static bool add_name(void *names, const char *name) {
    return tg_words_add(names, "%s", name);
}

static bool is_plain(const char *path, tg_file_kind kind) {
    tg_file_info info;
    return tg_file_describe(path, &info, NULL) && info.kind == kind && !info.is_link;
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
    char **names = NULL;
    measure self = {0};
    TG_FORMAT(self.path, "%s", path);
    tg_folder_list(path, add_name, &names, NULL);
    for (char **name = names; name && *name; name++)
        if (role_of(*name, history) != NOT_OURS)
            add_size(&self, *name);
    tg_words_free(&names);
    return self.bytes;
}

static bool remove_all(const char *path, char *const *names, role wanted, const tg_history *history,
                       tg_error *error) {
    for (char file[TG_PATH_MAX]; names && *names; names++)
        if (role_of(*names, history) == wanted &&
            !(tg_path_join(file, path, *names, error) && tg_file_remove(file, error)))
            return false;
    return true;
}

bool tg_run_files_remove(const char *path, const tg_history *history, bool *others_remain, tg_error *error) {
    char **names = NULL, file[TG_PATH_MAX];
    tg_file locks[2 * TG_NODES_MAX];
    size_t held = 0;
    bool ok = tg_run_files_is_run(path, error) && tg_folder_list(path, add_name, &names, error);
    for (char **name = names; ok && name && *name && held < TG_COUNT(locks); name++)
        if (role_of(*name, history) == LOCK && (ok = tg_path_join(file, path, *name, error)) &&
            is_plain(file, TG_FILE_REGULAR))
            held += ok = tg_lock_take(&locks[held], file, error);
    ok = ok && remove_all(path, names, CONTENT, history, error) &&
         remove_all(path, names, FIRST_JOURNAL, history, error);
    while (held)
        tg_file_close(&locks[--held]);
    ok = ok && remove_all(path, names, LOCK, history, error);
    tg_words_free(&names);
    if (ok) {
        uv_fs_t request;
        *others_remain = uv_fs_rmdir(NULL, &request, path, NULL) != 0;
        uv_fs_req_cleanup(&request);
    }
    return ok;
}
