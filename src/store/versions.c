#include "store/versions.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/text.h"
#include "disk/content.h"
#include "os/clock.h"
#include "os/process.h"
#include "store/room.h"

#define PINNED "pinned-"

enum { MOST_LARGE = 8, NEGLIGIBLE = 4096 };

bool tg_version_keep(char *name, const char *own_folder, const char *path, const tg_file_info *info,
                     bool pinned, bool in_place) {
    static atomic_uint serial;
    char folder[TG_PATH_MAX], kept[TG_PATH_MAX];
    bool is_small = info->size <= TG_SMALL_FILE;
    tg_text_format(name, TG_VERSION_NAME, "%s%lld-%lld-%u", pinned ? PINNED : "",
                   (long long)(tg_clock_wall() * 1e9), (long long)tg_process_id(),
                   atomic_fetch_add(&serial, 1));
    bool ok = (info->size <= NEGLIGIBLE ||
               (is_small ? tg_room_allows : tg_room_allows_link)(own_folder, info->size)) &&
              tg_path_join(folder, own_folder, TG_LEDGER_FOLDER "/" TG_LEDGER_VERSIONS, NULL) &&
              tg_folder_ensure(folder, NULL) && tg_path_join(kept, folder, name, NULL);
    /* Whoever has the file open would go on writing into our link. */
    if (ok && !(in_place && (is_small || tg_file_writers(path) == TG_WRITERS_SOME)) &&
        tg_file_link(path, kept, NULL))
        return true;
    if (ok && is_small && tg_file_copy(path, kept, NULL))
        tg_file_copy_permissions(path, kept, NULL);
    else
        name[0] = '\0';
    return false;
}

bool tg_version_find(char *out, const char *files, const tg_entry *replacement) {
    tg_file_info info;
    return replacement->name[0] && !(replacement->flags & TG_FLAG_SYMLINK) &&
           tg_path_join(out, files, TG_LEDGER_VERSIONS, NULL) &&
           tg_path_join(out, out, replacement->name, NULL) && tg_file_describe(out, &info, NULL) &&
           (int64_t)info.size == replacement->size && info.modified_ns <= replacement->time_ns + 2000000000;
}

void tg_versions_prune(const char *files, int64_t before_ns) {
    char folder[TG_PATH_MAX], oldest[TG_PATH_MAX];
    tg_file_info info;
    int large;
    if (!tg_path_join(folder, files, TG_LEDGER_VERSIONS, NULL))
        return;
    do {
        int64_t oldest_ns = 0;
        large = 0;
        TG_EACH_ENTRY (entry, folder) {
            int64_t made = strtoll(entry.name, NULL, 10); /* which is 0 for a pinned one */
            if (made && made < before_ns) {
                tg_file_remove(entry.path, NULL);
            } else if (made && tg_file_describe(entry.path, &info, NULL) && info.size > TG_SMALL_FILE &&
                       info.links == 1 && (!large++ || made < oldest_ns)) {
                oldest_ns = made;
                TG_FORMAT(oldest, "%s", entry.path);
            }
        }
    } while (large > MOST_LARGE && tg_file_remove(oldest, NULL));
}

static void note(const char *own_folder, tg_entry entry) {
    char files[TG_PATH_MAX];
    if (tg_path_join(files, own_folder, TG_LEDGER_FOLDER, NULL))
        tg_ledger_add(files, entry, NULL);
}

void tg_version_note_replacement(const char *own_folder, int attempt, const char *path) {
    char name[TG_VERSION_NAME] = "";
    tg_file_info info;
    bool exists = tg_file_describe(path, &info, NULL);
    if (exists)
        tg_version_keep(name, own_folder, path, &info, false, false);
    note(own_folder, (tg_entry){.kind = TG_ENTRY_REPLACE,
                                .attempt = attempt,
                                .flags = TG_FLAG_TRAINING,
                                .size = exists ? (int64_t)info.size : TG_SIZE_ABSENT,
                                .name = name,
                                .path = path});
}

void tg_version_note_aside(const char *own_folder, int attempt, const char *path) {
    note(own_folder, (tg_entry){.kind = TG_ENTRY_ASIDE, .attempt = attempt, .path = path});
}
