/* A replayed top must come to the same folders as the first one did. So it gets the readings of the clock
 * that went into their names, and until it makes a folder again, that folder seems not to exist. `exp` does
 * not become `exp2`, and a check that the output folder is new passes. Nothing is moved on the disk. */
#include <string.h>

#include "disk/content.h"
#include "job/identity.h"
#include "job/ledger.h"
#include "ledger/held.h"
#include "store/save.h"

enum { MOST_FOLDERS = 4096 };

typedef struct {
    char *path;
    size_t entry; /* its number in the ledger */
    bool is_hidden, is_made, is_log;
} folder;

static TG_ARRAY(folder) folders; /* that this process made in earlier attempts, and logs likewise */
static bool has_folders;

/* A folder that a top fills and the training never touches is a cache, which should not be filled again. */
static bool is_for_output(const tg_restart *restart, const char *path) {
    bool is_light = true;
    for (size_t at = 0; at < restart->ledger.by_path.count; at++) {
        const tg_entry *entry = restart->ledger.by_path.items[at];
        tg_file_info info;
        if (entry > restart->secured || !tg_save_path_within(entry->path, path))
            continue;
        if (entry->flags & TG_FLAG_TRAINING && entry->kind != TG_ENTRY_FOLDER)
            return true;
        is_light = is_light && !(tg_file_describe(entry->path, &info, NULL) && info.kind == TG_FILE_REGULAR &&
                                 info.size > TG_SMALL_FILE);
    }
    for (size_t at = 0; at < restart->held.by_path.count; at++) {
        const tg_entry *held = restart->held.by_path.items[at];
        if (!(held->flags & TG_FLAG_UNSEEN) || !tg_save_path_within(held->path, path))
            continue;
        if (tg_ledger_was_training(&restart->ledger, held->time_ns))
            return true;
        is_light = false;
    }
    return is_light;
}

/* A top that moves an earlier run's folder away, and then makes a new one, has seen that one exist. */
static bool held_older_files(const tg_restart *restart, const tg_entry *made) {
    for (const tg_entry *entry = restart->ledger.entries.items; entry < made; entry++)
        if (entry->kind == TG_ENTRY_ORIGIN && tg_save_path_within(entry->name, made->path))
            return true;
    return false;
}

static folder *find(const char *normal) {
    for (size_t at = 0; at < folders.count; at++)
        if (strcmp(folders.items[at].path, normal) == 0)
            return &folders.items[at];
    return NULL;
}

/* Returns whether a top of this process started that file, and its training then added to it. */
static bool starts_a_log(const tg_restart *restart, const tg_entry *entry) {
    if (entry->kind != TG_ENTRY_REPLACE || entry->size != TG_SIZE_ABSENT || !(entry->flags & TG_FLAG_IN_TOP))
        return false;
    for (size_t at = 0; at < restart->cut_short.count; at++) {
        const tg_entry *start = restart->cut_short.items[at];
        if (start->pid == entry->pid && strcmp(start->name, tg_job_process_name()) == 0)
            return tg_held_is_log(tg_ledger_about(&restart->ledger, entry->path));
    }
    return false;
}

static void load_folders(void) {
    const tg_restart *restart = has_folders ? NULL : tg_job_ledger_restart();
    if (!restart)
        return;
    has_folders = true;
    const tg_files_board *board = tg_job_ledger_board();
    for (const tg_entry *entry = restart->ledger.entries.items;
         entry < restart->secured && folders.count < MOST_FOLDERS; entry++) {
        bool is_log = starts_a_log(restart, entry);
        if (!(is_log ||
              (entry->kind == TG_ENTRY_FOLDER && strcmp(entry->name, tg_job_process_name()) == 0)) ||
            entry->rank != restart->rank || find(entry->path))
            continue;
        /* A tracker looks for its earlier run in its store, and would make a second store over the first. */
        bool hides = !tg_ledger_covers(&restart->ledger, TG_ENTRY_LEAVE, entry->path) &&
                     board->hides_folders && !board->rejoined &&
                     (is_log || !(entry->flags & TG_FLAG_TRAINING)) &&
                     strcmp(entry->path, tg_job_resume_checkpoint()) != 0 &&
                     is_for_output(restart, entry->path) && !held_older_files(restart, entry);
        folder found = {strdup(entry->path), (size_t)(entry - restart->ledger.entries.items), hides, false,
                        is_log};
        if (!found.path || !TG_ARRAY_ADD(folders, found))
            free(found.path);
    }
}

static bool may_skip(const folder *made) {
    const tg_restart *restart = tg_job_ledger_restart();
    return !restart || tg_job_ledger_may_skip(&restart->ledger.entries.items[made->entry]);
}

static bool is_hidden(const folder *made) {
    return made->is_hidden && tg_job_ledger_in_top() && !may_skip(made);
}

void tg_job_places_reveal(const char *normal) {
    for (size_t at = 0; at < folders.count; at++)
        if (folders.items[at].is_hidden && tg_save_path_within(normal, folders.items[at].path) &&
            (folders.items[at].is_log || normal[strlen(folders.items[at].path)]))
            folders.items[at].is_hidden = false;
}

int tg_job_places_hides(const char *path) {
    char normal[TG_PATH_MAX];
    if (!tg_job_ledger_is_replaying() || !tg_job_ledger_normal(normal, path, false))
        return false;
    load_folders();
    const folder *found = find(normal);
    if (found && is_hidden(found))
        return true;
    if (tg_file_exists(normal)) {
        tg_job_ledger_note_use(normal, false);
        tg_job_places_reveal(normal);
    }
    return false;
}

const char *tg_job_places_hidden_in(const char *path) {
    static char names[16384];
    char normal[TG_PATH_MAX], parent[TG_PATH_MAX];
    tg_text text = TG_TEXT(names);
    const tg_restart *restart = tg_job_ledger_replayed();
    if (!restart || !tg_job_ledger_normal(normal, path, true))
        return names;
    load_folders();
    for (size_t at = 0; at < folders.count; at++) {
        tg_path_parent(parent, folders.items[at].path);
        if (strcmp(parent, normal) == 0 && is_hidden(&folders.items[at]))
            tg_text_add(&text, "%s/", tg_path_name(folders.items[at].path));
    }
    /* Python lists the working folder for its own reasons too. */
    for (size_t at = 0;
         at < restart->held.by_path.count && strcmp(normal, tg_job_ledger_board()->working_folder) != 0;
         at++) {
        const char *held = restart->held.by_path.items[at]->path;
        if (tg_save_path_within(held, normal) && tg_path_name(held) == held + strlen(normal) + 1)
            tg_job_ledger_note_use(held, false);
    }
    return names;
}

int tg_job_places_makes_again(const char *path, int is_dated) {
    char normal[TG_PATH_MAX];
    tg_file_info info;
    if (!tg_job_ledger_board() || !tg_save_normal_path(normal, path, NULL))
        return false;
    load_folders();
    bool exists = tg_file_describe(normal, &info, NULL) && info.kind == TG_FILE_FOLDER;
    /* A script that finds its own checkpoint may take an existing folder as the sign to look for one. */
    bool may = exists && (tg_job_ledger_board()->hides_folders || is_dated || !tg_job_ledger_is_replaying());
    const folder *found = find(normal);
    if (found && (found->is_made || (!is_dated && may_skip(found))))
        return false;
    bool is_in_made = false;
    /* Making a folder with its parents would have made those too. */
    for (folder *each = folders.items; each != folders.items + folders.count; each++) {
        if (!tg_save_path_within(normal, each->path))
            continue;
        is_in_made |= each->is_made;
        if (found && !each->is_made && (exists || each != found))
            tg_job_ledger_add_folder(each->path, !tg_job_ledger_in_top());
        each->is_made |= found != NULL;
        each->is_hidden = false;
    }
    /* The ledger leaves out a cache, such as a __pycache__ that the top copies with its code. */
    return may && (found || (is_in_made && tg_job_ledger_is_replaying() &&
                             !tg_job_ledger_normal(normal, path, false)));
}

const char *tg_job_places_reading(const char *place) {
    const tg_restart *restart = tg_job_ledger_restart();
    size_t length = strlen(tg_job_process_name());
    for (size_t at = 0; restart && at < restart->ledger.readings.count; at++) {
        const tg_entry *entry = restart->ledger.readings.items[at];
        if (entry < restart->secured && strncmp(entry->name, tg_job_process_name(), length) == 0 &&
            entry->name[length] == ' ' && strcmp(entry->name + length + 1, place) == 0)
            return tg_job_ledger_may_skip(entry) ? NULL : entry->path;
    }
    return NULL;
}

void tg_job_places_keep_reading(const char *place, const char *value) {
    char name[TG_PATH_MAX];
    TG_FORMAT(name, "%s %s", tg_job_process_name(), place);
    tg_job_ledger_add((tg_entry){.kind = TG_ENTRY_READING, .name = name, .path = value});
}
