#include "ledger/versions.h"

#include <stdatomic.h>
#include <string.h>

#include "base/text.h"
#include "ledger/content.h"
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

typedef struct {
    char folder[TG_PATH_MAX];
    int64_t before_ns;
    int large;
    int64_t oldest_large_ns;
    char oldest_large[TG_PATH_MAX];
} pruning;

static bool prune_one(void *context, const char *name) {
    pruning *self = context;
    char path[TG_PATH_MAX];
    tg_file_info info;
    int64_t made = strtoll(name, NULL, 10);
    if (!made || !tg_path_join(path, self->folder, name, NULL))
        return true;
    if (made < self->before_ns) {
        tg_file_remove(path, NULL);
    } else if (tg_file_describe(path, &info, NULL) && info.size > TG_SMALL_FILE && info.links == 1 &&
               (!self->large++ || made < self->oldest_large_ns)) {
        self->oldest_large_ns = made;
        TG_FORMAT(self->oldest_large, "%s", path);
    }
    return true;
}

void tg_versions_prune(const char *files, int64_t before_ns) {
    pruning self = {.before_ns = before_ns};
    if (!tg_path_join(self.folder, files, TG_LEDGER_VERSIONS, NULL))
        return;
    do {
        self.large = 0;
        tg_folder_list(self.folder, prune_one, &self, NULL);
    } while (self.large > MOST_LARGE && tg_file_remove(self.oldest_large, NULL));
}

void tg_version_note_replacement(const char *own_folder, int attempt, const char *path) {
    char ledger[TG_PATH_MAX], name[TG_VERSION_NAME] = "";
    tg_file_info info;
    if (!tg_path_join(ledger, own_folder, TG_LEDGER_FOLDER "/" TG_LEDGER_FILE, NULL))
        return;
    bool exists = tg_file_describe(path, &info, NULL);
    if (exists)
        tg_version_keep(name, own_folder, path, &info, false, false);
    tg_ledger_append(ledger,
                     (tg_entry){.kind = TG_ENTRY_REPLACE,
                                .attempt = attempt,
                                .flags = TG_FLAG_TRAINING,
                                .size = exists ? (int64_t)info.size : TG_SIZE_ABSENT,
                                .name = name,
                                .path = path},
                     NULL);
}

void tg_version_note_aside(const char *own_folder, int attempt, const char *path) {
    char ledger[TG_PATH_MAX];
    if (tg_path_join(ledger, own_folder, TG_LEDGER_FOLDER "/" TG_LEDGER_FILE, NULL))
        tg_ledger_append(ledger, (tg_entry){.kind = TG_ENTRY_ASIDE, .attempt = attempt, .path = path}, NULL);
}
