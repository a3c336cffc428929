/* Finds the files that native code or a shell wrote, which the ledger does not name. Nothing tells those from
 * another program's, so whoever uses them must do no harm to either.
 *
 * A working folder may hold a data set of millions of files. So a folder that has gained no entry during the
 * run is only glanced at. */
#include <string.h>

#include "base/text.h"
#include "ledger/held.h"
#include "store/save.h"

enum { MOST_VISITS = 200000, DEEPEST = 16, GLANCE_ENTRIES = 64, GLANCE_DEPTH = 3, FOLDER_ENTRIES = 20000 };

typedef struct {
    const tg_held_request *request;
    const tg_ledger *ledger;
    tg_held_visit *visit;
    void *context;
    TG_ARRAY(uint64_t) listed; /* hashes of the roots */
    int visits;
    bool ok;
} scan;

typedef struct {
    scan *scan;
    const char *path;
    int depth, stale_depth, entries_left;
    bool is_jobs, is_near;
} folder;

static void list_folder(folder self, const tg_file_info *info);

static bool is_new(const scan *self, const tg_file_info *info) {
    return info->modified_ns > (int64_t)(self->request->run_started * 1e9);
}

static uint64_t hash_of(const char *path) {
    return tg_text_hash(TG_HASH_START, path, strlen(path));
}

static bool was_listed(const scan *self, const char *path) {
    uint64_t hash = hash_of(path);
    for (size_t at = 0; at < self->listed.count; at++)
        if (self->listed.items[at] == hash)
            return true;
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEEPEST */
static bool take_entry(void *context, const char *name) {
    folder *self = context;
    scan *whole = self->scan;
    const tg_held_request *request = whole->request;
    char path[TG_PATH_MAX], journal[TG_PATH_MAX];
    tg_file_info info, unused;
    if (!tg_path_join(path, self->path, name, NULL) ||
        tg_ledger_ignores(path, request->working_folder, request->run_folder))
        return true;
    tg_path_entries about = tg_ledger_about(whole->ledger, path);
    bool is_made = tg_path_entries_last(about, TG_ENTRY_FOLDER) != NULL;
    if ((about.count && !is_made && !tg_path_entries_last(about, TG_ENTRY_LEAVE)) ||
        !tg_file_describe(path, &info, NULL))
        return true;
    whole->visits++;
    if (info.kind == TG_FILE_FOLDER && !info.is_link) {
        bool is_a_run = strcmp(path, request->run_folder) != 0 &&
                        tg_path_join(journal, path, "journal.0.jsonl", NULL) &&
                        tg_file_describe(journal, &unused, NULL);
        if (self->depth < DEEPEST && !is_a_run && !was_listed(whole, path))
            list_folder((folder){whole, path, self->depth + 1, self->stale_depth, 0, self->is_jobs || is_made,
                                 request->has_shell || self->is_jobs || is_made},
                        &info);
    } else if (self->is_jobs ? info.kind != TG_FILE_OTHER : self->is_near && is_new(whole, &info)) {
        whole->ok = whole->visit(whole->context, path, &info, self->is_jobs);
    }
    return whole->ok && --self->entries_left > 0 && whole->visits < MOST_VISITS;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEEPEST */
static void list_folder(folder self, const tg_file_info *info) {
    scan *whole = self.scan;
    bool is_stale = !is_new(whole, info) && !self.is_jobs;
    self.stale_depth = is_stale ? self.stale_depth + 1 : 0;
    self.entries_left = is_stale && self.depth ? GLANCE_ENTRIES : FOLDER_ENTRIES;
    if (self.depth && !is_stale && self.is_near && !self.is_jobs)
        whole->ok = whole->visit(whole->context, self.path, info, false);
    if (whole->ok && self.is_near && self.stale_depth <= GLANCE_DEPTH && whole->visits < MOST_VISITS)
        tg_folder_list(self.path, take_entry, &self, NULL);
}

static void list_root(scan *self, const char *given, int depth) {
    char path[TG_PATH_MAX];
    tg_file_info info;
    if (self->ok && tg_path_resolve(path, given, NULL) && !was_listed(self, path) &&
        tg_file_describe(path, &info, NULL) && info.kind == TG_FILE_FOLDER &&
        TG_ARRAY_ADD(self->listed, hash_of(path)))
        list_folder(
            (folder){self, path, depth, 0, 0, tg_ledger_covers(self->ledger, TG_ENTRY_FOLDER, path), true},
            &info);
}

bool tg_held_scan(const tg_held_request *request, const tg_ledger *ledger, tg_held_visit *visit,
                  void *context) {
    enum { MOST_ROOTS = 1000 };
    scan self = {.request = request, .ledger = ledger, .visit = visit, .context = context, .ok = true};
    char parent[TG_PATH_MAX], previous[TG_PATH_MAX] = "";
    tg_path_entries about;
    /* First the folders that the job made or wrote in, in case the limits are reached. */
    for (size_t at = 0; tg_ledger_next_path(ledger, &at, &about) && self.listed.count < MOST_ROOTS;) {
        const tg_entry *newest = about.entries[about.count - 1];
        tg_path_parent(parent, newest->path);
        if (tg_ledger_covers(ledger, TG_ENTRY_FOLDER, parent))
            continue;
        if (tg_path_entries_last(about, TG_ENTRY_FOLDER))
            list_root(&self, newest->path, 0);
        else if (newest->flags & TG_FLAG_TRAINING && strcmp(parent, previous) != 0)
            list_root(&self, parent, 0);
        TG_FORMAT(previous, "%s", parent);
    }
    for (int at = 0; at < TG_HELD_ROOTS && request->roots[at][0]; at++)
        list_root(&self, request->roots[at], 0);
    list_root(&self, request->working_folder, 0);
    free(self.listed.items);
    return self.ok;
}
