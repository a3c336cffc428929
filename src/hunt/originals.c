#include "hunt/originals.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "disk/durable.h"
#include "formats/sniff.h"
#include "os/clock.h"
#include "os/lock.h"
#include "store/generation_name.h"
#include "store/save.h"

/* A record is this line, one of five numbers, and the path. */
#define HEADING "trainguard original 1\n"
#define STARTED "started"
#define WATCHED "watched"

bool tg_originals_start_trial(const char *folder, tg_error *error) {
    char path[TG_PATH_MAX];
    return tg_folder_ensure(folder, error) && tg_path_join(path, folder, STARTED, error) &&
           tg_durable_write(path, "\n", 1, error);
}

/* By the file system's own clock. A file that is dated in the future is not new. */
bool tg_originals_is_new(const char *folder, const tg_file_info *info) {
    char path[TG_PATH_MAX];
    tg_file_info started;
    return tg_path_join(path, folder, STARTED, NULL) && tg_file_describe(path, &started, NULL) &&
           info->modified_ns > started.modified_ns && (double)info->modified_ns / 1e9 < tg_clock_wall() + 5;
}

void tg_originals_watch(const char *folder) {
    char path[TG_PATH_MAX];
    if (tg_path_join(path, folder, WATCHED, NULL))
        tg_folder_make(path, NULL);
}

bool tg_originals_are_watched(const char *folder) {
    return tg_file_exists_in(folder, WATCHED);
}

bool tg_originals_read(const char *folder, const char *name, tg_original *original) {
    char path[TG_PATH_MAX], text[TG_PATH_MAX + 128], *at = text + strlen(HEADING);
    size_t size = 0;
    bool ok = tg_path_join(original->entry, folder, name, NULL) &&
              tg_path_join(original->content, original->entry, "content", NULL) &&
              tg_path_join(path, original->entry, "record", NULL) &&
              tg_file_read_part(path, 0, text, sizeof text - 1, &size, NULL);
    text[size] = '\0';
    if (!ok || !tg_text_starts_with(text, HEADING))
        return false;
    original->existed = strtol(at, &at, 10);
    original->linked = strtol(at, &at, 10);
    original->claimed = strtol(at, &at, 10);
    original->size = strtoull(at, &at, 10);
    original->modified_ns = strtoll(at, &at, 10);
    return *at == '\n' && at[1] && TG_FORMAT(original->path, "%s", at + 1);
}

static bool write_record(const tg_original *original, tg_error *error) {
    char path[TG_PATH_MAX], text[TG_PATH_MAX + 128];
    TG_FORMAT(text, HEADING "%d %d %d %llu %lld\n%s", original->existed, original->linked, original->claimed,
              (unsigned long long)original->size, (long long)original->modified_ns, original->path);
    return tg_path_join(path, original->entry, "record", error) &&
           tg_durable_write(path, text, strlen(text), error);
}

/* Fills in the paths either way. */
static bool find(const char *folder, const char *resolved, tg_original *original) {
    char name[32];
    TG_FORMAT(name, "%016llx", (unsigned long long)tg_text_hash(TG_HASH_START, resolved, strlen(resolved)));
    bool found = tg_originals_read(folder, name, original);
    TG_FORMAT(original->path, "%s", resolved);
    return found;
}

bool tg_originals_know(const char *folder, const char *path) {
    char resolved[TG_PATH_MAX];
    tg_original original;
    return tg_path_resolve(resolved, path, NULL) && find(folder, resolved, &original);
}

/* A time that we have set again is exact only to a microsecond or so. */
bool tg_original_is_at(const tg_original *original, const char *path) {
    tg_file_info info;
    return tg_file_describe(path, &info, NULL) && info.size == original->size &&
           llabs(info.modified_ns - original->modified_ns) < 1000000;
}

static bool keep_resolved(const char *folder, const char *path, int flags, tg_error *error) {
    tg_original original = {0};
    tg_file_info info = {0};
    bool known = find(folder, path, &original), exists = tg_file_describe(path, &info, NULL), ok = true;
    if (exists && info.kind != TG_FILE_REGULAR)
        return true;
    if (!known) {
        original.existed = exists && !tg_originals_is_new(folder, &info);
        original.size = info.size;
        original.modified_ns = info.modified_ns;
        if (!tg_folder_ensure(original.entry, error) || !tg_file_remove(original.content, error))
            return false;
    }
    bool unheld = !known && original.existed;
    bool copy =
        flags & TG_ORIGINAL_COPY && (unheld || (original.linked && tg_original_is_at(&original, path)));
    bool claim = flags & TG_ORIGINAL_CLAIM && !original.claimed;
    if (copy && (ok = tg_durable_copy(path, original.content, error))) {
        tg_save_carry_checksum(path, original.content);
        original.linked = false;
    } else if (unheld && !(original.linked = tg_file_link(path, original.content, ok ? error : NULL))) {
        tg_file_remove(original.entry, NULL);
        return false;
    }
    original.claimed |= claim;
    return ((known && !copy && !claim) || write_record(&original, error)) && ok;
}

bool tg_originals_keep(const char *folder, const char *path, int flags, tg_error *error) {
    char resolved[TG_PATH_MAX], lock_path[TG_PATH_MAX];
    if (!tg_path_resolve(resolved, path, NULL))
        return true; /* it has no folder, so nothing is there */
    /* One rank must not write the file while another is still copying it. */
    tg_file lock = TG_NO_FILE;
    if (tg_path_join(lock_path, folder, "lock", NULL))
        tg_lock_await(&lock, lock_path, HUGE_VAL, NULL);
    bool ok = keep_resolved(folder, resolved, flags, error);
    tg_file_close(&lock);
    return ok;
}

bool tg_original_is_likely(const char *path) {
    static const char *const endings[] = {".checkpoint", ".dnn", ".keras", ".sync", ".weights"};
    /* Datasets have these too. */
    static const char *const shared_endings[] = {".bin",     ".dat", ".distcp", ".h5",
                                                 ".msgpack", ".npz", ".pkl"};
    char name[TG_PATH_MAX];
    TG_FORMAT(name, "%s", tg_path_name(path));
    if (tg_sniff_ends_with(name, "_")) /* dlib's second file */
        name[strlen(name) - 1] = '\0';
    tg_name reading = tg_name_read(path);
    bool plausible = reading.plausible || reading.best || strstr(name, "sync");
    bool likely = tg_sniff_is_checkpoint_name(name) || (plausible && !strchr(name, '.')) ||
                  (reading.in_folder && tg_sniff_ends_with(name, ".json"));
    for (size_t i = 0; i < TG_COUNT(endings); i++)
        likely |= tg_sniff_ends_with(name, endings[i]);
    for (size_t i = 0; i < TG_COUNT(shared_endings); i++)
        likely |= plausible && tg_sniff_ends_with(name, shared_endings[i]);
    return likely;
}
