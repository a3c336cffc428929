#include "store/save.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "disk/durable.h"
#include "disk/ours.h"
#include "os/owner.h"

#define DROPPED ".dropped"

enum { RECORD_LIMIT = 64 << 20 };

static bool set_text(char **field, const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = size <= TG_PATH_MAX ? malloc(size) : NULL;
    if (!copy)
        return false;
    memcpy(copy, text, size);
    free(*field);
    *field = copy;
    return true;
}

bool tg_save_set_checkpoint(tg_save *save, const char *path) {
    return set_text(&save->checkpoint, path);
}

bool tg_saved_file_set_path(tg_saved_file *file, const char *path) {
    return set_text(&file->path, path);
}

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

typedef struct {
    const char *store;
    int64_t highest;
    bool alive;
    const int64_t *spared;
} sweeping;

static bool note_highest(void *context, const char *name) {
    sweeping *self = context;
    int64_t serial = strtoll(name, NULL, 10);
    /* A save that is dropped during the listing may show under neither name, so its number still counts. */
    char path[TG_PATH_MAX];
    tg_file_info info;
    if (serial > self->highest && serial < INT64_MAX / 2 &&
        (serial_of(self->store, name) ||
         (tg_path_join(path, self->store, name, NULL) && !tg_file_describe(path, &info, NULL))))
        self->highest = serial;
    return true;
}

bool tg_save_claim(tg_save *save, tg_error *error) {
    char folder[TG_PATH_MAX];
    sweeping store = {.store = save->store};
    save->serial = 0;
    if (!tg_owner_ensure_folder(save->store, error) ||
        !tg_folder_list(save->store, note_highest, &store, error))
        return false;
    if (!store.highest) {
        tg_path_parent(folder, save->store);
        tg_file_sync_path(folder, NULL);
    }
    tg_error failure;
    save->serial = store.highest;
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

tg_saved_file *tg_save_add(tg_save *save, const char *path, tg_saved_kind kind, const tg_file_info *info) {
    tg_saved_file *files =
        save->count < TG_SAVE_FILES ? realloc(save->files, (save->count + 1) * sizeof *files) : NULL;
    if (!files)
        return NULL;
    save->files = files;
    tg_saved_file *file = &files[save->count];
    *file = (tg_saved_file){.kind = kind};
    if (!set_text(&file->path, path))
        return NULL;
    if (info) {
        file->size = info->size;
        file->modified_ns = info->modified_ns;
        file->mark = info->inode;
    }
    /* The name ends as the job's does, for whoever looks into the store by hand. */
    const char *name = tg_path_name(path);
    while (strlen(name) > 100 || ((unsigned char)*name & 0xC0) == 0x80)
        name++;
    TG_FORMAT(file->name, "%zu-%s", save->count++, name);
    for (char *odd; (odd = strchr(file->name, '\\'));)
        *odd = '_';
    return file;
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
    tg_file_info info;
    char *text = tg_save_format(save);
    bool ok = text && tg_save_path(folder, save, NULL) && tg_save_path(path, save, TG_SAVE_RECORD);
    if (!ok)
        tg_fail(error, TG_ERROR_NO_MEMORY, "cannot make a save's record");
    else if (tg_file_describe(path, &info, NULL))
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

static bool remove_entry(void *folder, const char *name) {
    char path[TG_PATH_MAX];
    if (tg_path_join(path, folder, name, NULL))
        tg_file_remove(path, NULL);
    return true;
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
        tg_folder_list(dropped, remove_entry, dropped, NULL);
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
    tg_file file;
    if (!tg_save_path(path, save, TG_SAVE_RECORD) || !tg_file_describe(path, &info, NULL) ||
        info.kind != TG_FILE_REGULAR || info.size > RECORD_LIMIT ||
        !tg_file_open(&file, path, TG_OPEN_READ, NULL))
        return false;
    size_t got, room = (size_t)info.size + 3 * TG_PATH_MAX; /* the job may have just changed a path */
    char *text = malloc(room + 1);
    bool ok = text && tg_file_read_at(file, 0, text, room, &got, NULL);
    if (ok) {
        text[got] = '\0';
        ok = tg_save_parse(save, text);
    }
    free(text);
    tg_file_close(&file);
    return ok;
}

typedef struct {
    tg_saves *saves;
    const char *store;
    bool out_of_memory;
} loading;

static bool load_entry(void *context, const char *name) {
    loading *self = context;
    char *rest;
    tg_save save = {.store = self->store, .serial = strtoll(name, &rest, 10)};
    tg_save *grown = NULL;
    if (!*rest && rest - name >= 6 && save.serial > 0 && read_record(&save)) {
        grown = realloc(self->saves->saves, (self->saves->count + 1) * sizeof save);
        self->out_of_memory = !grown;
    }
    if (grown)
        (self->saves->saves = grown)[self->saves->count++] = save;
    else
        tg_save_free(&save);
    return !self->out_of_memory;
}

static int by_serial(const void *one, const void *other) {
    int64_t first = ((const tg_save *)one)->serial, second = ((const tg_save *)other)->serial;
    return (first > second) - (first < second);
}

bool tg_saves_load(tg_saves *saves, const char *store, tg_error *error) {
    *saves = (tg_saves){0};
    loading self = {.saves = saves, .store = store};
    tg_error failure;
    if (!tg_folder_list(store, load_entry, &self, &failure) && failure.kind != TG_ERROR_NOT_FOUND)
        return tg_fail(error, failure.kind, "%s", failure.text);
    if (self.out_of_memory) {
        tg_saves_free(saves);
        return tg_fail(error, TG_ERROR_NO_MEMORY, "out of memory while reading %s", store);
    }
    if (saves->count)
        qsort(saves->saves, saves->count, sizeof *saves->saves, by_serial);
    return true;
}

void tg_saves_free(tg_saves *saves) {
    for (size_t at = 0; at < saves->count; at++)
        tg_save_free(&saves->saves[at]);
    free(saves->saves);
    *saves = (tg_saves){0};
}

static bool sweep_entry(void *context, const char *name) {
    const sweeping *self = context;
    char path[TG_PATH_MAX];
    tg_save save = {.store = self->store, .serial = serial_of(self->store, name)};
    tg_file_info info;
    tg_error failure;
    if (!save.serial || (self->spared && (save.serial == self->spared[0] || save.serial == self->spared[1])))
        return true;
    if (tg_text_ends_with(name, DROPPED) && tg_path_join(path, self->store, name, NULL)) {
        if (save.serial < self->highest)
            tg_file_remove(path, NULL);
        else
            tg_folder_list(path, remove_entry, path, NULL);
    } else if (!self->alive && tg_save_path(path, &save, TG_SAVE_RECORD)) {
        if (tg_file_describe(path, &info, &failure) ? info.size == 0 : failure.kind == TG_ERROR_NOT_FOUND) {
            tg_save_drop(&save);
            if (tg_save_path(path, &save, TG_OURS_SHARED))
                tg_file_remove(path, NULL);
        } else if (tg_save_path(path, &save, NULL)) {
            tg_durable_remove_stale(path);
        }
    }
    return true;
}

void tg_saves_remove_stale(const char *store, bool alive, const int64_t *spared) {
    sweeping self = {.store = store, .alive = alive, .spared = spared};
    char ranks[TG_PATH_MAX];
    tg_durable_remove_stale(store);
    if (!alive && tg_path_join(ranks, store, TG_STORE_RANKS, NULL))
        tg_ours_remove_with_folder(&(tg_ours_folder){.path = ranks, .place = TG_IN_RANKS});
    if (tg_folder_list(store, note_highest, &self, NULL))
        tg_folder_list(store, sweep_entry, &self, NULL);
}
