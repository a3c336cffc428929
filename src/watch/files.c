#include "watch/files.h"

#include <string.h>

#include "base/text.h"
#include "disk/ours.h"
#include "os/file.h"

enum { DEEPEST = 4, MOST_FILES = 10000 };

typedef struct {
    const char *ours, *folder;
    int depth, files;
    uint64_t stamp;
} walk;

static void add_path(walk *state, const char *path);

static bool add_entry(void *context, const char *name) {
    walk *state = context;
    char path[TG_PATH_MAX];
    bool is_ours = strcmp(state->folder, state->ours) == 0 && tg_ours_is_used(state->ours, name);
    if (!is_ours && tg_path_join(path, state->folder, name, NULL))
        add_path(state, path);
    return state->files < MOST_FILES;
}

static void add_path(walk *state, const char *path) {
    tg_file_info info;
    if (!tg_file_describe(path, &info, NULL))
        return;
    int64_t facts[] = {(int64_t)info.size, info.modified_ns};
    if (strcmp(path, state->ours) != 0) /* a sum, since folders have no order */
        state->stamp += tg_text_hash(TG_HASH_START, facts, sizeof facts);
    state->files++;
    if (info.kind != TG_FILE_FOLDER || state->depth == DEEPEST)
        return;
    walk inner = {.ours = state->ours, .folder = path, .depth = state->depth + 1, .files = state->files};
    tg_folder_list(path, add_entry, &inner, NULL);
    state->files = inner.files;
    state->stamp += inner.stamp;
}

uint64_t tg_watch_stamp(char *const *paths, const char *run_folder) {
    walk state = {.ours = run_folder};
    for (; paths && *paths; paths++)
        add_path(&state, *paths);
    return state.stamp;
}
