#include "hunt/guard.h"

#include <string.h>
#include <uv.h>

#include "base/words.h"
#include "disk/durable.h"
#include "disk/ours.h"
#include "hunt/command.h"
#include "hunt/originals.h"
#include "hunt/search.h"
#include "journal/run_folder.h"
#include "os/owner.h"
#include "store/generation_name.h"
#include "store/save.h"

/* Of the files that we only suspect, the newest are copied up to this size, and linked up to this number. */
enum { COPIED_BYTES = 1000 * 1000 * 1000, MOST_SUSPECTS = 200 };
enum { MOST_NOTICES = 3 }; /* after one trial */
/* A trial that was killed with its hunt may have saved for so long after the last that we heard of it. */
static const int64_t unheard_ns = INT64_C(60) * 1000 * 1000 * 1000;

/* One pass over the originals. */
typedef struct {
    tg_guard *guard;
    char originals[TG_PATH_MAX];
    char saved[TG_PATH_MAX]; /* where the trial's files go */
    int number;              /* 0 after a hunt that was killed */
    int64_t last_heard_ns;   /* of that hunt's trials */
    bool seen;               /* we would have seen the trial write a checkpoint */
    int notices;
    tg_error *error;
    bool failed, any_left;
} pass;

static pass begin_pass(tg_guard *guard, int number, tg_error *error) {
    pass self = {.guard = guard, .number = number, .error = error};
    TG_FORMAT(self.originals, "%s/" TG_ORIGINALS_FOLDER, guard->hunt_folder);
    if (number)
        TG_FORMAT(self.saved, "%s/trial-%d/saved", guard->hunt_folder, number);
    else
        TG_FORMAT(self.saved, "%s/saved", guard->hunt_folder);
    return self;
}

/* Into `folder`, as `start`, a serial if need be, the name of `like`, and `end`. */
static bool rename_to_free_name(const char *path, const char *folder, const char *start, const char *like,
                                const char *end, char *to, tg_error *error) {
    char name[TG_PATH_MAX], serial[16] = "";
    for (int number = 2;; number++) {
        TG_FORMAT(name, "%s%s%s%s", start, serial, tg_path_name(like), end);
        if (!tg_path_join(to, folder, name, error))
            return false;
        if (!tg_file_exists(to))
            return tg_file_rename(path, to, error);
        TG_FORMAT(serial, "%d.", number);
    }
}

/* On another disk than the hunt's, it stays in its folder under a name that no job would load. */
static bool move_away(const pass *self, const char *path, char *to, tg_error *error) {
    char folder[TG_PATH_MAX], start[32];
    tg_path_parent(folder, path);
    TG_FORMAT(start, "trial-%d.", self->number);
    return (tg_owner_ensure_folder(self->saved, NULL) &&
            rename_to_free_name(path, self->saved, "", path, "", to, NULL)) ||
           rename_to_free_name(path, folder, start, path, ".aside", to, error);
}

/* Once for each path: one that turns up late in a hunt may be an editor's work in a folder that was named. */
static void tell_once(pass *self, const char *path, const char *moved, const char *also) {
    char text[3 * TG_PATH_MAX];
    if (tg_words_has(self->guard->told, path))
        return;
    tg_words_add(&self->guard->told, "%s", path);
    TG_FORMAT(text, "moved what a trial saved as %s to %s%s. Each trial starts as the first did", path, moved,
              also);
    if (!self->number || ++self->notices <= MOST_NOTICES)
        self->guard->notice(text);
    else if (self->notices == MOST_NOTICES + 1)
        self->guard->notice("and moved more in the same way");
}

/* The user may have trained on between the kill of a hunt and its sequel. */
static bool is_since_kill(const pass *self, const tg_file_info *info) {
    return !self->number && info->modified_ns > self->last_heard_ns + unheard_ns;
}

/* The working folder, which may be /data/3-runs, is no trial's own. */
static bool is_trials_own(const pass *self, const char *path) {
    char here[TG_PATH_MAX];
    if (tg_path_resolve(here, ".", NULL) && tg_save_path_within(path, here))
        path += strlen(here);
    return tg_hunt_is_own_path(self->guard->paths, self->number, path);
}

static bool has_only_new_files(const pass *self, const char *folder) {
    bool all_new = false;
    tg_file_info info;
    TG_EACH_ENTRY (entry, folder) {
        all_new = tg_file_describe(entry.path, &info, NULL) && info.kind == TG_FILE_REGULAR &&
                  tg_originals_is_new(self->originals, &info);
        if (!all_new)
            break;
    }
    return all_new;
}

static bool clear_new_file(pass *self, const char *path, tg_error *error) {
    char folder[TG_PATH_MAX], moved[TG_PATH_MAX];
    tg_file_info info;
    if (!tg_file_describe(path, &info, NULL) || is_trials_own(self, path) || is_since_kill(self, &info))
        return true;
    /* What is left of a folder such as checkpoint-500 would still look like a checkpoint. */
    tg_path_parent(folder, path);
    if (tg_name_read(path).in_folder && has_only_new_files(self, folder))
        path = folder;
    if (!move_away(self, path, moved, error))
        return false;
    tell_once(self, path, moved, "");
    return true;
}

static bool is_in_command(const tg_guard *guard, const char *path) {
    char resolved[TG_PATH_MAX];
    for (char *const *word = guard->paths; word && *word; word++)
        if (tg_path_resolve(resolved, *word, NULL) && strcmp(resolved, path) == 0)
            return true;
    return false;
}

/* The trial's processes have all ended, so a writer is someone else. */
static bool is_anothers_change(const pass *self, const tg_original *original, const tg_file_info *info) {
    return is_since_kill(self, info) ||
           (!original->claimed && (self->seen || tg_file_writers(original->path) == TG_WRITERS_SOME));
}

/* In case it was the trial's after all, the original is kept. */
static bool leave_changed(const pass *self, const tg_original *original, tg_error *error) {
    char kept[TG_PATH_MAX], text[3 * TG_PATH_MAX];
    if (!tg_owner_ensure_folder(self->saved, error) ||
        !rename_to_free_name(original->content, self->saved, "original.", original->path, "", kept, error) ||
        !tg_file_remove(original->entry, error))
        return false;
    TG_FORMAT(text, "%s has changed, and it seems not by a trial, so we left it. What it was before is in %s",
              original->path, kept);
    if (self->number)
        return tg_fail(error, TG_ERROR_OTHER, "%s. If it is the job's, name it with --checkpoint", text);
    self->guard->notice(text);
    return true;
}

static bool put_back(pass *self, const tg_original *original, tg_error *error) {
    const char *path = original->path;
    char folder[TG_PATH_MAX], moved[TG_PATH_MAX] = "";
    tg_file_info info;
    if (original->linked && !tg_original_is_at(original, original->content)) {
        tg_file_remove(original->entry, NULL);
        return tg_fail(error, TG_ERROR_OTHER,
                       "%s was written over, and we had no copy of it. Name such a file with --checkpoint",
                       path);
    }
    bool exists = tg_file_describe(path, &info, NULL);
    if (exists && is_anothers_change(self, original, &info))
        return leave_changed(self, original, error);
    tg_path_parent(folder, path);
    if ((exists && !move_away(self, path, moved, error)) || !tg_folder_ensure(folder, error) ||
        !tg_durable_copy(original->content, path, error))
        return tg_error_context(error, "cannot put %s back from %s", path, original->content);
    /* A job may take the newer of two files, as dlib does. */
    uv_fs_t request;
    double modified = (double)original->modified_ns / 1e9;
    uv_fs_utime(NULL, &request, path, modified, modified, NULL);
    uv_fs_req_cleanup(&request);
    tg_save_carry_checksum(original->content, path);
    /* It may be another job's, whose work we would undo after every trial. */
    if (!original->claimed && self->number && !is_in_command(self->guard, path))
        return tg_fail(
            error, TG_ERROR_OTHER,
            "%s was %s during trial %d, and we did not see by whom. It is as it was again%s%s. If it "
            "is the job's, give each trial its own with {run}, or name it with --checkpoint",
            path, moved[0] ? "changed" : "removed", self->number, moved[0] ? "; the changed file is " : "",
            moved);
    if (moved[0])
        tell_once(self, path, moved, ", and put the original back");
    return true;
}

/* Beside a record that we cannot read may lie the only copy of a checkpoint. */
static bool has_no_record(pass *self, const tg_original *original, tg_error *error) {
    char record[TG_PATH_MAX];
    if (!tg_path_join(record, original->entry, "record", NULL) || !tg_file_exists(record))
        return true;
    self->any_left = true;
    return tg_fail(error, TG_ERROR_OTHER,
                   "cannot read %s. The content beside it may be your checkpoint: move that folder away",
                   record);
}

/* One failure must not keep the other files out of place. */
static void for_each_original(pass *self, bool (*treat)(pass *, const tg_original *, tg_error *)) {
    static tg_original original;
    char **names = NULL;
    TG_EACH_ENTRY (entry, self->originals)
        tg_words_add(&names, "%s", entry.name);
    for (char **name = names; name && *name; name++) {
        tg_error error;
        if (!tg_ours_is_entry(&(tg_ours_folder){.path = self->originals, .place = TG_IN_ORIGINALS}, *name))
            continue;
        if (tg_originals_read(self->originals, *name, &original) ? treat(self, &original, &error)
                                                                 : has_no_record(self, &original, &error))
            continue;
        if (self->failed)
            self->guard->notice(error.text);
        else
            self->failed = !tg_fail(self->error, error.kind, "%s", error.text);
    }
    tg_words_free(&names);
}

static bool restore_old(pass *self, const tg_original *original, tg_error *error) {
    return !original->existed || tg_original_is_at(original, original->path) ||
           put_back(self, original, error);
}

static bool clear_new(pass *self, const tg_original *original, tg_error *error) {
    return original->existed ||
           (clear_new_file(self, original->path, error) && tg_file_remove(original->entry, error));
}

static bool drop_copy(pass *self, const tg_original *original, tg_error *error) {
    bool needed = original->existed && !tg_original_is_at(original, original->path);
    self->any_left |= needed;
    return needed || tg_file_remove(original->entry, error);
}

static bool keep_found(const pass *self, const tg_search *search, tg_error *error) {
    uint64_t room = 0;
    tg_folder_free_space(self->originals, &room, NULL);
    room = room / 4 < COPIED_BYTES ? room / 4 : COPIED_BYTES;
    int suspects = 0, uncopied = 0;
    const char *example = NULL;
    for (size_t i = 0; i < search->count; i++) {
        const tg_found_file *file = &search->items[i];
        if (file->named) {
            if (!tg_originals_keep(self->originals, file->path, TG_ORIGINAL_COPY | TG_ORIGINAL_CLAIM, error))
                return tg_error_context(error, "cannot keep a copy of %s", file->path);
            continue;
        }
        bool wanted = is_in_command(self->guard, file->path) || suspects++ < MOST_SUSPECTS;
        bool copy = wanted && file->info.size <= room;
        int flags = copy ? TG_ORIGINAL_COPY : 0;
        room -= copy ? file->info.size : 0;
        if (!(wanted && tg_originals_keep(self->originals, file->path, flags, NULL) && copy) && !uncopied++)
            example = file->path;
    }
    char text[2 * TG_PATH_MAX];
    if (uncopied &&
        TG_FORMAT(text,
                  "we keep no copy of %s%s, so a program without Python or trainguard.h could write "
                  "over it. If the job may, press Ctrl-C and name it with --checkpoint",
                  example, uncopied > 1 ? " and the like" : ""))
        self->guard->notice(text);
    return true;
}

static void hear_of_trial(pass *self, const char *folder) {
    static const char *const signs[] = {TG_RUN_FOLDER_JOURNAL, "attempt-1/output.log"};
    char path[TG_PATH_MAX];
    tg_file_info info;
    for (size_t i = 0; i < TG_COUNT(signs); i++)
        if (TG_FORMAT(path, "%s/%s", folder, signs[i]) && tg_file_describe(path, &info, NULL) &&
            info.modified_ns > self->last_heard_ns)
            self->last_heard_ns = info.modified_ns;
}

bool tg_guard_start(tg_guard *guard, tg_error *error) {
    pass self = begin_pass(guard, 0, error);
    TG_EACH_ENTRY (trial, guard->hunt_folder)
        hear_of_trial(&self, trial.path);
    for_each_original(&self, restore_old);
    for_each_original(&self, clear_new);
    if (self.failed ||
        !tg_ours_remove(&(tg_ours_folder){.path = self.originals, .place = TG_IN_ORIGINALS}, error) ||
        !tg_owner_ensure_folder(self.originals, error))
        return false;
    tg_search search;
    bool ok = (tg_search_run(&search, guard->named, guard->paths, guard->hunt_folder) ||
               tg_fail_no_memory(error)) &&
              keep_found(&self, &search, error);
    tg_search_free(&search);
    return ok;
}

bool tg_guard_before_trial(tg_guard *guard, tg_error *error) {
    return tg_originals_start_trial(begin_pass(guard, 0, error).originals, error);
}

/* The files that the trial made out of our sight. Only the user's word makes one ours to move. */
static void find_new(pass *self) {
    tg_guard *guard = self->guard;
    tg_search search;
    tg_search_run(&search, guard->named, guard->paths, guard->hunt_folder);
    for (size_t i = 0; i < search.count; i++)
        if (search.items[i].named && !tg_originals_know(self->originals, search.items[i].path))
            tg_originals_keep(self->originals, search.items[i].path, TG_ORIGINAL_COPY | TG_ORIGINAL_CLAIM,
                              NULL);
    for (size_t i = 0; i < search.count && !guard->shared[0]; i++) {
        const tg_found_file *file = &search.items[i];
        if (tg_originals_is_new(self->originals, &file->info) &&
            !tg_originals_know(self->originals, file->path) && !is_trials_own(self, file->path))
            TG_FORMAT(guard->shared, "%s", file->path);
    }
    tg_search_free(&search);
}

bool tg_guard_after_trial(tg_guard *guard, int number, bool trained, tg_error *error) {
    pass self = begin_pass(guard, number, error);
    self.seen = trained && tg_originals_are_watched(self.originals);
    find_new(&self);
    /* In this order, so that a folder with an original in it is not taken for a new one. */
    for_each_original(&self, restore_old);
    for_each_original(&self, clear_new);
    return !self.failed;
}

void tg_guard_finish(tg_guard *guard) {
    pass self = begin_pass(guard, 0, NULL);
    tg_words_free(&guard->told);
    for_each_original(&self, drop_copy);
    if (!self.any_left)
        tg_ours_remove_with_folder(&(tg_ours_folder){.path = self.originals, .place = TG_IN_ORIGINALS});
}
