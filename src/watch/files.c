#include "watch/files.h"

#include <string.h>

#include "base/text.h"
#include "disk/ours.h"
#include "os/file.h"

enum { DEEPEST = 4, MOST_FILES = 10000 };

/* Returns a sum, since folders have no order. `*files` counts those that have been seen. */
static uint64_t stamp_path(const char *path, const char *run_folder, int depth, int *files) {
    tg_file_info info;
    if (!tg_file_describe(path, &info, NULL))
        return 0;
    bool is_run = strcmp(path, run_folder) == 0;
    int64_t facts[] = {(int64_t)info.size, info.modified_ns};
    uint64_t stamp = is_run ? 0 : tg_text_hash(TG_HASH_START, facts, sizeof facts);
    ++*files;
    if (info.kind != TG_FILE_FOLDER || depth == DEEPEST)
        return stamp;
    TG_EACH_ENTRY (entry, path) {
        if (!is_run || !tg_ours_is_used(run_folder, entry.name))
            stamp += stamp_path(entry.path, run_folder, depth + 1, files);
        if (*files >= MOST_FILES)
            break;
    }
    return stamp;
}

uint64_t tg_watch_stamp(char *const *paths, const char *run_folder) {
    uint64_t stamp = 0;
    for (int files = 0; paths && *paths; paths++)
        stamp += stamp_path(*paths, run_folder, 0, &files);
    return stamp;
}
