/* The part of os/file.h that is the same on every system. */
#include <string.h>

#include "os/file.h"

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

bool tg_folder_ensure(const char *path, tg_error *error) {
    tg_file_info info = {0};
    if (tg_file_describe(path, &info, NULL))
        return info.kind == TG_FILE_FOLDER || tg_fail(error, TG_ERROR_EXISTS, "%s is not a folder", path);
    char parent[TG_PATH_MAX];
    tg_path_parent(parent, path);
    if (strcmp(parent, path) != 0 && !tg_folder_ensure(parent, error))
        return false;
    tg_error failure;
    return tg_folder_make(path, &failure) || failure.kind == TG_ERROR_EXISTS ||
           tg_fail(error, failure.kind, "%s", failure.text);
}
