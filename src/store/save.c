#include "store/save.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "disk/durable.h"
#include "disk/ours.h"
#include "os/owner.h"

#define DROPPED ".dropped"

enum { RECORD_LIMIT = 64 << 20 };

bool tg_save_path(char *out, const tg_save *save, const char *name) {
    char number[32];
    TG_FORMAT(number, "%06lld", (long long)save->serial);
    return tg_path_join(out, save->store, number, NULL) && (!name || tg_path_join(out, out, name, NULL));
}

/* The number of a save of ours by that name, whether it is dropped or not; else 0. The job may keep numbered
 * folders of its own in the store's (disk/ours.h). */
static int64_t serial_of(const char *store, const char *name) {
    int64_t serial = strtoll(name, NULL, 10);
    tg_ours_folder folder = {.path = store, .place = TG_IN_STORE, .exclusive = tg_ours_is_exclusive(store)};
    bool is_ours = serial > 0 && serial < INT64_MAX / 2 &&
                   (tg_ours_place_of(&folder, name) == TG_IN_SAVE || tg_ours_is_entry(&folder, name));
    return is_ours ? serial : 0;
}

/* Returns the highest number that is taken, or -1 if the store cannot be listed. */
static int64_t find_highest(const char *store, tg_error *error) {
    tg_listing entry = tg_listing_open(store, error);
    int64_t highest = entry.handle ? 0 : -1;
    while (tg_listing_next(&entry)) {
        int64_t serial = strtoll(entry.name, NULL, 10);
        /* A save that is dropped during the listing may show under neither name, so its number
         * still counts. */
        if (serial > highest && serial < INT64_MAX / 2 &&
            (serial_of(store, entry.name) || !tg_file_exists(entry.path)))
            highest = serial;
    }
    tg_listing_close(&entry);
    return highest;
}

bool tg_save_claim(tg_save *save, tg_error *error) {
    char folder[TG_PATH_MAX];
    save->serial = 0;
    int64_t highest = tg_owner_ensure_folder(save->store, error) ? find_highest(save->store, error) : -1;
    if (highest < 0)
        return false;
    if (!highest) {
        tg_path_parent(folder, save->store);
        tg_file_sync_path(folder, NULL);
    }
    tg_error failure;
    save->serial = highest;
    do {
        save->serial++;
        if (!tg_save_path(folder, save, NULL))
            return tg_fail(error, TG_ERROR_OTHER, "the path of %s is too long", save->store);
        if (tg_owner_make_folder(folder, &failure)) {
            if (tg_save_path(folder, save, TG_OURS_CLAIM))
                tg_owner_ensure_file(folder);
            return true;
        }
    } while (failure.kind == TG_ERROR_EXISTS);
    save->serial = 0;
    return tg_fail(error, failure.kind, "%s", failure.text);
}

/* The checksum in a record tells a reader when it is not all there yet. */
static bool write_plainly(const char *path, const char *text, tg_error *error) {
    tg_file file = TG_NO_FILE;
    bool ok =
        tg_file_open(&file, path, TG_OPEN_CREATE, error) && tg_file_write(file, text, strlen(text), error);
    tg_file_close(&file);
    return ok;
}

bool tg_save_commit(const tg_save *save, bool durably, tg_error *error) {
    char folder[TG_PATH_MAX], path[TG_PATH_MAX];
    char *text = tg_save_format(save);
    bool ok = text && tg_save_path(folder, save, NULL) && tg_save_path(path, save, TG_SAVE_RECORD);
    if (!ok)
        tg_fail(error, TG_ERROR_NO_MEMORY, "cannot make a save's record");
    else if (tg_file_exists(path))
        ok = tg_durable_write(path, text, strlen(text), error);
    else
        ok = write_plainly(path, text, error) &&
             (!durably || (tg_file_sync_path(path, error) && tg_file_sync_path(folder, error) &&
                           tg_file_sync_path(save->store, error)));
    if (ok && tg_save_path(path, save, TG_OURS_CLAIM))
        tg_file_remove(path, NULL);
    free(text);
    return ok;
}

static void empty_folder(const char *folder) {
    TG_EACH_ENTRY (entry, folder)
        tg_file_remove(entry.path, NULL);
}

/* The rename drops it in one step. The empty folder keeps its number taken until there is a higher one. A
 * folder that the job has put files in stays, with those. */
void tg_save_drop(const tg_save *save) {
    char folder[TG_PATH_MAX], dropped[TG_PATH_MAX];
    if (!save->serial || !tg_save_path(folder, save, NULL) || !TG_FORMAT(dropped, "%s" DROPPED, folder))
        return;
    tg_ours_folder ours = {.path = folder, .place = TG_IN_SAVE};
    if ((tg_ours_is_exclusive(folder) || tg_ours_is_all(&ours, false)) &&
        tg_file_rename(folder, dropped, NULL))
        empty_folder(dropped);
    else
        tg_ours_remove_with_folder(&ours);
}

void tg_save_free(tg_save *save) {
    for (size_t at = 0; at < save->count; at++)
        free(save->files[at].path);
    free(save->files);
    free(save->checkpoint);
    save->files = NULL;
    save->checkpoint = NULL;
    save->count = 0;
}

static bool read_record(tg_save *save) {
    char path[TG_PATH_MAX];
    tg_file_info info;
    if (!tg_save_path(path, save, TG_SAVE_RECORD) || !tg_file_describe(path, &info, NULL) ||
        info.kind != TG_FILE_REGULAR || info.size > RECORD_LIMIT)
        return false;
    size_t got, room = (size_t)info.size + 3 * TG_PATH_MAX; /* the job may have just changed a path */
    char *text = calloc(1, room + 1);
    bool ok = text && tg_file_read_part(path, 0, text, room, &got, NULL) && tg_save_parse(save, text);
    free(text);
    return ok;
}

static int by_serial(const void *one, const void *other) {
    int64_t first = ((const tg_save *)one)->serial, second = ((const tg_save *)other)->serial;
    return (first > second) - (first < second);
}

bool tg_saves_load(tg_saves *saves, const char *store, tg_error *error) {
    TG_ARRAY(tg_save) all = {0};
    tg_error failure;
    tg_listing entry = tg_listing_open(store, &failure);
    bool ok = entry.handle || failure.kind == TG_ERROR_NOT_FOUND ||
              tg_fail(error, failure.kind, "%s", failure.text);
    while (ok && tg_listing_next(&entry)) {
        char *rest;
        tg_save save = {.store = store, .serial = strtoll(entry.name, &rest, 10)};
        bool is_save = !*rest && rest - entry.name >= 6 && save.serial > 0 && read_record(&save);
        ok = !is_save || TG_ARRAY_ADD(all, save) ||
             tg_fail(error, TG_ERROR_NO_MEMORY, "out of memory while reading %s", store);
        if (!is_save || !ok)
            tg_save_free(&save);
    }
    tg_listing_close(&entry);
    *saves = (tg_saves){.saves = all.items, .count = all.count};
    if (!ok)
        tg_saves_free(saves);
    else if (saves->count)
        qsort(saves->saves, saves->count, sizeof *saves->saves, by_serial);
    return ok;
}

void tg_saves_free(tg_saves *saves) {
    for (size_t at = 0; at < saves->count; at++)
        tg_save_free(&saves->saves[at]);
    free(saves->saves);
    *saves = (tg_saves){0};
}

/* With no job alive, a save that has no record will never get one. */
static void remove_uncommitted(const tg_save *save) {
    char path[TG_PATH_MAX];
    tg_file_info info;
    tg_error failure;
    if (!tg_save_path(path, save, TG_SAVE_RECORD))
        return;
    if (tg_file_describe(path, &info, &failure) ? info.size == 0 : failure.kind == TG_ERROR_NOT_FOUND) {
        tg_save_drop(save);
        if (tg_save_path(path, save, TG_OURS_SHARED))
            tg_file_remove(path, NULL);
    } else if (tg_save_path(path, save, NULL)) {
        tg_durable_remove_stale(path);
    }
}

void tg_saves_remove_stale(const char *store, bool alive, const int64_t *spared) {
    char ranks[TG_PATH_MAX];
    tg_durable_remove_stale(store);
    if (!alive && tg_path_join(ranks, store, TG_STORE_RANKS, NULL))
        tg_ours_remove_with_folder(&(tg_ours_folder){.path = ranks, .place = TG_IN_RANKS});
    int64_t highest = find_highest(store, NULL);
    TG_EACH_ENTRY (entry, store) {
        tg_save save = {.store = store, .serial = serial_of(store, entry.name)};
        bool is_dropped = tg_text_ends_with(entry.name, DROPPED);
        if (!save.serial || (spared && (save.serial == spared[0] || save.serial == spared[1])))
            continue;
        if (is_dropped && save.serial < highest)
            tg_file_remove(entry.path, NULL);
        else if (is_dropped)
            empty_folder(entry.path);
        else if (!alive)
            remove_uncommitted(&save);
    }
}
