/* Judges whether one held file is still in its place, and puts it back there. */
#include "ledger/held.h"

#include <string.h>

#include "disk/content.h"
#include "journal/run_folder.h"
#include "os/owner.h"
#include "store/generation_name.h"
#include "store/save.h"

bool tg_held_name_kept(char *out, const char *own_folder, int attempt, const char *name) {
    return tg_run_folder_attempt_path(out, own_folder, attempt > 0 ? attempt : 1, "kept-files", NULL) &&
           tg_owner_ensure_folder(out, NULL) && tg_path_join(out, out, name, NULL);
}

bool tg_held_is_unchanged(const tg_entry *held) {
    tg_file_info info;
    return tg_file_describe(held->path, &info, NULL) &&
           (held->flags & (TG_FLAG_FOLDER | TG_FLAG_SYMLINK) ||
            ((int64_t)info.size == held->size && info.modified_ns == held->time_ns));
}

bool tg_held_has_sibling(const char *path) {
    char folder[TG_PATH_MAX], parent[TG_PATH_MAX];
    tg_path_parent(folder, path);
    const char *member = tg_name_read(path).in_folder && !tg_file_exists(folder) ? folder : path;
    uint64_t family = tg_name_read(member).family;
    bool found = false;
    tg_path_parent(parent, member);
    TG_EACH_ENTRY (entry, parent)
        if ((found = tg_name_read(entry.path).family == family))
            break;
    return found;
}

bool tg_held_was_only_removed(tg_path_entries about, int64_t largest) {
    for (size_t at = 0; at < about.count; at++)
        if (!(about.entries[at]->flags & TG_FLAG_REMOVES) || about.entries[at]->size > largest)
            return false;
    return about.count > 0;
}

/* A flag is small, and the job has never done anything to it but remove it. */
static bool is_like_a_flag(tg_path_entries about) {
    return tg_held_was_only_removed(about, TG_LARGEST_FLAG);
}

/* Returns whether the removal is one of a sequence that clears `folder`, to judge by the entries around
 * it. */
static bool clears_folder(const tg_ledger *ledger, const tg_entry *removal, const char *folder) {
    enum { MOST_FLAGS = 8 };
    const tg_entry *first = ledger->entries.items, *end = first + ledger->entries.count;
    const tg_entry *remade = tg_ledger_find(ledger, TG_ENTRY_FOLDER, folder);
    int count = 0;
    for (int direction = -1; direction <= 1; direction += 2)
        for (const tg_entry *other = removal + direction;
             other >= first && other < end && other->flags & TG_FLAG_REMOVES &&
             tg_save_path_within(other->path, folder);
             other += direction)
            if (++count == MOST_FLAGS || !is_like_a_flag(tg_ledger_about(ledger, other->path)))
                return true;
    return (remade && remade > removal) || !tg_file_exists(folder);
}

bool tg_held_is_a_taken_flag(const tg_ledger *ledger, const char *path) {
    char folder[TG_PATH_MAX];
    tg_path_entries about = tg_ledger_about(ledger, path);
    tg_path_parent(folder, path);
    return is_like_a_flag(about) && !clears_folder(ledger, about.entries[about.count - 1], folder);
}

bool tg_held_is_missed(const tg_ledger *ledger, const tg_entry *held) {
    char folder[TG_PATH_MAX];
    tg_path_parent(folder, held->path);
    if (tg_file_exists(held->path) || tg_held_is_a_taken_flag(ledger, held->path))
        return false;
    if (!(held->flags & TG_FLAG_UNSEEN) || tg_ledger_about(ledger, held->path).count ||
        tg_ledger_covers(ledger, TG_ENTRY_FOLDER, folder))
        return true;
    return !tg_held_has_sibling(held->path);
}

bool tg_held_is_log(tg_path_entries about) {
    return tg_path_entries_last(about, TG_ENTRY_APPEND) || tg_path_entries_last(about, TG_ENTRY_SIZE);
}

bool tg_held_put_back(const tg_ledger *ledger, const tg_entry *held, tg_error *error) {
    char folder[TG_PATH_MAX], home[TG_PATH_MAX];
    tg_file_info info;
    if (held->flags & TG_FLAG_FOLDER)
        return tg_folder_ensure(held->path, error);
    if (held->flags & TG_FLAG_SYMLINK) {
        tg_path_parent(folder, held->path);
        tg_path_parent(home, held->name);
        bool is_folder = tg_file_describe(held->name, &info, NULL) && info.kind == TG_FILE_FOLDER;
        return tg_folder_ensure(folder, error) &&
               tg_file_redirect(held->path, strcmp(folder, home) ? held->name : tg_path_name(held->name),
                                is_folder, error);
    }
    /* A copy was made because a write may come unannounced, and so must stay a file of its own. */
    bool may_be_written = held->flags & TG_FLAG_UNSEEN || tg_held_is_log(tg_ledger_about(ledger, held->path));
    bool is_copy = tg_file_describe(held->name, &info, NULL) && info.modified_ns != held->time_ns;
    return tg_content_place(held->name, held->path, !(may_be_written && is_copy), error);
}
