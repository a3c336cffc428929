/* The files that --checkpoint names, for programs whose saves we cannot see. Each becomes a save once the
 * program has closed it. */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "disk/ours.h"
#include "os/clock.h"
#include "store/update.h"

enum { ENTRY_LIMIT = 20000, DEPTH_LIMIT = 8, STAMPED_NEWEST = 16, NEWEST_OF_A_FAMILY = 4 };
/* Where the system cannot say whether a file is open, it must lie still for this long. */
static const double quiet_seconds = 3;

typedef struct {
    char *path;
    uint64_t family;
    tg_file_info info;
    bool wanted;
} found;

typedef struct {
    const tg_store_pass *pass;
    TG_ARRAY(found) files; /* oldest first */
    size_t visited;
} listing;

/* What a folder or a wildcard takes in, but nobody means. */
static bool is_clutter(const char *name) {
    static const char *const endings[] = {TG_ASIDE_SUFFIX, ".log", ".csv", ".jsonl",
                                          ".lock",         ".tmp", ".part"};
    for (size_t at = 0; at < TG_COUNT(endings); at++)
        if (tg_text_ends_with(name, endings[at]))
            return true;
    return name[0] == '.' || strstr(name, ".tfevents.");
}

static size_t match_pattern(const char *pattern, const char *path) {
    const char *wildcard = tg_path_name(pattern);
    if (!strpbrk(wildcard, "*?"))
        return tg_save_path_within(path, pattern) ? strlen(pattern) : 0;
    size_t folder = (size_t)(wildcard - pattern);
    if (strncmp(path, pattern, folder) != 0)
        return 0;
    char name[TG_PATH_MAX];
    TG_FORMAT(name, "%.*s", (int)strcspn(path + folder, "/\\"), path + folder);
    return tg_name_matches(wildcard, name) && !is_clutter(name) ? folder + strlen(name) : 0;
}

size_t tg_store_match(const tg_store_pass *self, const char *path) {
    size_t matched = 0;
    for (size_t at = 0; at < TG_STORE_PATTERNS && !matched; at++)
        matched = match_pattern(self->patterns[at], path);
    return matched;
}

static void list_path(listing *list, const char *path, int depth);

static void list_folder(listing *list, const char *folder, const char *wildcard, int depth) {
    bool is_run = strcmp(folder, list->pass->request->run_folder) == 0;
    TG_EACH_ENTRY (entry, folder) {
        if (!(is_run && tg_ours_is_used(folder, entry.name)) && tg_name_matches(wildcard, entry.name) &&
            !is_clutter(entry.name))
            list_path(list, entry.path, depth);
        if (list->visited >= ENTRY_LIMIT)
            break;
    }
}

static void list_path(listing *list, const char *path, int depth) {
    tg_file_info info;
    list->visited++;
    if (tg_save_path_within(path, list->pass->store) || !tg_file_describe(path, &info, NULL))
        return;
    if (info.kind == TG_FILE_FOLDER && depth < DEPTH_LIMIT && !(info.is_link && depth))
        list_folder(list, path, "*", depth + 1);
    if (info.kind != TG_FILE_REGULAR)
        return;
    found file = {strdup(path), tg_name_read(path).family, info, false};
    if (file.path && !TG_ARRAY_ADD(list->files, file))
        free(file.path);
}

static int by_time(const void *one, const void *other) {
    const found *first = one, *second = other;
    if (first->info.modified_ns != second->info.modified_ns)
        return first->info.modified_ns < second->info.modified_ns ? -1 : 1;
    /* The clock is coarse. Of step-9 and step-10, the shorter came first. */
    size_t length = strlen(first->path), other_length = strlen(second->path);
    return length != other_length ? (length < other_length ? -1 : 1) : strcmp(first->path, second->path);
}

static listing list_patterns(const tg_store_pass *self) {
    listing list = {.pass = self};
    char folder[TG_PATH_MAX];
    for (size_t at = 0; at < TG_STORE_PATTERNS; at++) {
        const char *pattern = self->patterns[at], *name = tg_path_name(pattern);
        tg_path_parent(folder, pattern);
        if (strpbrk(name, "*?"))
            list_folder(&list, folder, name, 0);
        else if (pattern[0])
            list_path(&list, pattern, 0);
    }
    if (list.files.count)
        qsort(list.files.items, list.files.count, sizeof *list.files.items, by_time);
    return list;
}

static void free_listing(listing *list) {
    for (size_t at = 0; at < list->files.count; at++)
        free(list->files.items[at].path);
    free(list->files.items);
}

static bool is_closed(const found *file) {
    tg_writers writers = tg_file_writers(file->path);
    double age = tg_clock_wall() - (double)file->info.modified_ns / 1e9;
    return writers == TG_WRITERS_NONE ||
           (writers == TG_WRITERS_UNKNOWN && (age > quiet_seconds || age < -60));
}

uint64_t tg_store_scan_stamp(const tg_store_pass *self, uint64_t stamp) {
    listing list = list_patterns(self);
    for (size_t at = 0; at < list.files.count; at++) {
        const found *file = &list.files.items[at];
        uint64_t state[] = {file->info.inode, file->info.size, (uint64_t)file->info.modified_ns};
        /* Asking opens the file, which must not pass for the job reading its checkpoint. */
        bool untouched = (double)file->info.modified_ns / 1e9 < self->request->settled;
        if (at + STAMPED_NEWEST < list.files.count || untouched || is_closed(file))
            stamp = tg_text_hash(stamp, state, sizeof state);
    }
    free_listing(&list);
    return stamp;
}

/* Old files of a series stay on the disk after the store has dropped them, and must not come in again. */
static bool is_new(const tg_store_pass *self, const found *file) {
    bool older_than_all = false, first = true;
    for (size_t at = 0; at < self->saves.count; at++) {
        const tg_save *save = &self->saves.saves[at];
        for (const tg_saved_file *known = save->files; known != save->files + save->count; known++) {
            bool same_path = strcmp(known->path, file->path) == 0;
            if (known->kind >= TG_SAVED_PROMISED) {
                if (same_path && tg_saved_file_in_place(known))
                    return false;
                continue;
            }
            if (known->mark == file->info.inode && known->size == file->info.size &&
                known->modified_ns == file->info.modified_ns && (same_path || file->info.is_link))
                return false;
            if (known->modified_ns > file->info.modified_ns &&
                tg_name_read(known->path).family == file->family)
                return false;
            if (first && tg_store_match(self, known->path)) {
                older_than_all =
                    !tg_generation_close_in_time(file->info.modified_ns, known->modified_ns, known->size);
                first = false;
            }
        }
    }
    return !older_than_all;
}

/* A file that the job wrote by other means, beside one whose save we saw, is of that one's step. */
static const tg_save *find_companion(const tg_store_pass *self, const found *file) {
    const tg_save *nearest = NULL;
    int64_t least = INT64_MAX, time = file->info.modified_ns;
    for (size_t at = 0; at < self->saves.count; at++) {
        const tg_save *save = &self->saves.saves[at];
        int64_t distance = llabs(save->time_ns - time);
        if (save->found || !save->pid || save->label[0] || save->attempt != self->request->attempt ||
            !tg_store_match(self, save->files[0].path))
            continue;
        if (save->files[0].kind != TG_SAVED_BEGUN && tg_name_read(save->files[0].path).family == file->family)
            return NULL;
        if (distance < least &&
            tg_generation_close_in_time(0, distance, save->files[0].size + file->info.size)) {
            nearest = save;
            least = distance;
        }
    }
    return nearest;
}

static bool take_in(tg_store_pass *self, const found *file, tg_error *error) {
    const tg_save *companion = find_companion(self, file);
    tg_save save = {
        .store = self->store,
        .attempt = self->request->attempt,
        .step = companion ? companion->step : self->request->step,
        .time_ns = file->info.modified_ns > 0 ? file->info.modified_ns : 0,
        .early = companion && companion->early,
        .found = !companion,
    };
    tg_fail_no_memory(error);
    bool ok = tg_save_claim(&save, error) && tg_save_add(&save, file->path, TG_SAVED_WRITTEN, &file->info) &&
              tg_save_commit(&save, false, error);
    if (!ok)
        tg_save_drop(&save);
    else if (!self->first_found)
        self->first_found = save.serial;
    tg_save_free(&save);
    return ok;
}

bool tg_store_scan(tg_store_pass *self, tg_error *error) {
    /* In this order, since a job that we hook records a file before it puts it in place. */
    listing list = list_patterns(self);
    bool ok = tg_saves_load(&self->saves, self->store, error);
    if (list.visited >= ENTRY_LIMIT && !self->alive)
        tg_store_notice(self, "--checkpoint names over %s files; the rest are not kept",
                        tg_text_count(ENTRY_LIMIT).text);
    for (size_t at = list.files.count, taken = 0; ok && at-- > 0 && taken < TG_SAVE_FILES;) {
        found *file = &list.files.items[at];
        int later = 0;
        for (size_t other = at + 1; other < list.files.count && later < NEWEST_OF_A_FAMILY; other++)
            later += list.files.items[other].family == file->family;
        file->wanted = later < NEWEST_OF_A_FAMILY && is_new(self, file) &&
                       (!self->alive || (file->info.size && is_closed(file)));
        taken += file->wanted;
    }
    tg_error failure;
    for (size_t at = 0; ok && at < list.files.count; at++)
        if (list.files.items[at].wanted && !take_in(self, &list.files.items[at], &failure)) {
            tg_store_notice(self, "could not keep %s: %s", list.files.items[at].path, failure.text);
            break;
        }
    free_listing(&list);
    if (!ok || !self->first_found)
        return ok;
    tg_saves_free(&self->saves);
    return tg_saves_load(&self->saves, self->store, error);
}
