/* The part of os/file.h and os/owner.h that is the same on every system. */
#include <string.h>

#include "os/file.h"
#include "os/owner.h"

bool tg_file_read_part(const char *path, uint64_t offset, void *buffer, size_t size, size_t *got,
                       tg_error *error) {
    tg_file file = TG_NO_FILE;
    bool ok = tg_file_open(&file, path, TG_OPEN_READ, error) &&
              tg_file_read_at(file, offset, buffer, size, got, error);
    tg_file_close(&file);
    if (!ok)
        *got = 0;
    return ok;
}

static bool ensure(const char *path, bool (*make)(const char *path, tg_error *error), tg_error *error) {
    tg_file_info info = {0};
    if (tg_file_describe(path, &info, NULL))
        return info.kind == TG_FILE_FOLDER || tg_fail(error, TG_ERROR_EXISTS, "%s is not a folder", path);
    char parent[TG_PATH_MAX];
    tg_path_parent(parent, path);
    if (strcmp(parent, path) != 0 && !ensure(parent, tg_folder_make, error))
        return false;
    tg_error failure;
    return make(path, &failure) || failure.kind == TG_ERROR_EXISTS ||
           tg_fail(error, failure.kind, "%s", failure.text);
}

bool tg_folder_ensure(const char *path, tg_error *error) {
    return ensure(path, tg_folder_make, error);
}

bool tg_owner_ensure_folder(const char *path, tg_error *error) {
    char bare[TG_PATH_MAX]; /* with a slash at its end, it would be made as its own parent */
    return tg_path_absolute(bare, path, error) && ensure(bare, tg_owner_make_folder, error);
}
