#include "base/durable.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "os/file.h"
#include "os/process.h"

#define STAGING_PREFIX ".trainguard-%08x-"

bool tg_durable_begin(tg_durable *write, const char *path, tg_error *error) {
    tg_file_info info;
    write->folder[0] = '\0';
    bool exists = tg_file_describe(path, &info, NULL);
    if (exists && info.kind != TG_FILE_REGULAR)
        return tg_path_absolute(write->staged, path, error) && tg_path_absolute(write->target, path, error);
    if (exists && !tg_file_is_writable(path))
        return tg_fail(error, TG_ERROR_DENIED, "cannot write %s: it is read-only", path);
    if (!tg_path_resolve(write->target, path, error))
        return false;

    char parent[TG_PATH_MAX], folder[TG_PATH_MAX], name[64];
    tg_path_parent(parent, write->target);
    tg_error failure;
    for (int serial = 0;; serial++) {
        TG_FORMAT(name, STAGING_PREFIX "%lld-%d", tg_process_machine_id(), (long long)tg_process_id(),
                  serial);
        if (!tg_path_join(folder, parent, name, error) ||
            !tg_path_join(write->staged, folder, tg_path_name(path), error))
            return false;
        if (tg_folder_make(folder, &failure))
            return TG_FORMAT(write->folder, "%s", folder);
        if (failure.kind != TG_ERROR_EXISTS)
            return tg_fail(error, failure.kind, "%s", failure.text);
    }
}

static bool move_into_place(const tg_durable *write, tg_error *error) {
    tg_error failure;
    if (tg_file_rename(write->staged, write->target, &failure))
        return true;
    if (failure.kind != TG_ERROR_BUSY)
        return tg_fail(error, failure.kind, "%s", failure.text);
    /* The target is a mount point (one file bound into a container), which only a write can change. */
    return tg_file_copy(write->staged, write->target, error) && tg_file_sync_path(write->target, error);
}

bool tg_durable_commit(tg_durable *write, tg_error *error) {
    if (!write->folder[0])
        return true;
    /* Fails for a first save, and on file systems without permissions: neither should cost the save. */
    tg_file_copy_permissions(write->target, write->staged, NULL);
    bool ok = tg_file_sync_path(write->staged, error) && move_into_place(write, error);
    tg_durable_abandon(write);
    char parent[TG_PATH_MAX];
    tg_path_parent(parent, write->target);
    return ok && tg_file_sync_path(parent, error);
}

void tg_durable_abandon(tg_durable *write) {
    if (write->folder[0])
        tg_file_remove(write->folder, NULL);
    write->folder[0] = '\0';
}

bool tg_durable_write(const char *path, const void *bytes, size_t size, tg_error *error) {
    tg_durable write;
    if (!tg_durable_begin(&write, path, error))
        return false;
    tg_file file = TG_NO_FILE;
    bool ok = tg_file_open(&file, write.staged, TG_OPEN_CREATE, error) &&
              (tg_file_write(file, bytes, size, error) || tg_error_context(error, "%s", path));
    tg_file_close(&file);
    ok = ok && tg_durable_commit(&write, error);
    tg_durable_abandon(&write);
    return ok;
}

static bool sweep_entry(void *folder, const char *name) {
    char prefix[32], path[TG_PATH_MAX];
    TG_FORMAT(prefix, STAGING_PREFIX, tg_process_machine_id());
    tg_process owner;
    if (strncmp(name, prefix, strlen(prefix)) == 0 &&
        !tg_process_identify(strtoll(name + strlen(prefix), NULL, 10), &owner) &&
        tg_path_join(path, folder, name, NULL))
        tg_file_remove(path, NULL);
    return true;
}

void tg_durable_sweep(const char *folder) {
    tg_folder_list(folder, sweep_entry, (void *)folder, NULL);
}
