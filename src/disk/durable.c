#include "disk/durable.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/owner.h"
#include "os/process.h"

#define STAGING ".trainguard-"
#define STAGING_PREFIX STAGING "%08x-"

bool tg_durable_begin(tg_durable *write, const char *path, tg_error *error) {
    tg_file_info info;
    write->folder[0] = '\0';
    write->reused = false;
    write->before_overwrite = NULL;
    bool exists = tg_file_describe(path, &info, NULL);
    if (exists && info.kind != TG_FILE_REGULAR)
        return tg_path_absolute(write->staged, path, error) && tg_path_absolute(write->target, path, error);
    if (exists && !tg_file_is_writable(path))
        return tg_fail(error, TG_ERROR_DENIED, "cannot write %s: it is read-only", path);
    if (!tg_path_resolve(write->target, path, error))
        return false;
    /* /proc/self/fd/N can lead to a file that has no name any more. */
    if (exists && info.is_link && !tg_file_describe(write->target, &info, NULL))
        return tg_path_absolute(write->staged, path, error) && tg_path_absolute(write->target, path, error);

    char parent[TG_PATH_MAX], folder[TG_PATH_MAX], name[64];
    tg_path_parent(parent, write->target);
    tg_error failure;
    static atomic_uint serial;
    for (;;) {
        TG_FORMAT(name, STAGING_PREFIX "%lld-%u", tg_process_machine_id(), (long long)tg_process_id(),
                  atomic_fetch_add(&serial, 1));
        if (!tg_path_join(folder, parent, name, error) ||
            !tg_path_join(write->staged, folder, tg_path_name(path), error))
            return false;
        if (tg_folder_make(folder, &failure))
            return TG_FORMAT(write->folder, "%s", folder);
        if (failure.kind != TG_ERROR_EXISTS)
            return tg_fail(error, failure.kind, "%s", failure.text);
    }
}

bool tg_durable_keep_folder(tg_durable *write, const char *home) {
    char folder[TG_PATH_MAX], staged[TG_PATH_MAX];
    if (!write->folder[0] || !tg_path_join(folder, home, tg_path_name(write->folder), NULL) ||
        !tg_path_join(staged, folder, tg_path_name(write->staged), NULL) ||
        !tg_file_rename(write->folder, folder, NULL))
        return false;
    TG_FORMAT(write->folder, "%s", folder);
    TG_FORMAT(write->staged, "%s", staged);
    return write->reused = true;
}

bool tg_durable_begin_again(tg_durable *write, const tg_durable *before, const char *path) {
    char parent[TG_PATH_MAX], same[TG_PATH_MAX];
    tg_file_info info;
    tg_error failure;
    if (!before->reused || tg_file_describe(path, &info, &failure) || failure.kind != TG_ERROR_NOT_FOUND ||
        !tg_path_resolve(write->target, path, NULL) || !tg_file_describe(before->folder, &info, NULL))
        return false;
    tg_path_parent(parent, write->target);
    tg_path_parent(same, before->target);
    write->reused =
        strcmp(parent, same) == 0 && tg_path_join(write->staged, before->folder, tg_path_name(path), NULL);
    write->before_overwrite = NULL;
    return write->reused && TG_FORMAT(write->folder, "%s", before->folder);
}

static bool move_into_place(const tg_durable *write, tg_error *error) {
    tg_error failure;
    if (tg_file_rename(write->staged, write->target, &failure))
        return true;
    if (failure.kind != TG_ERROR_BUSY && failure.kind != TG_ERROR_DENIED)
        return tg_fail(error, failure.kind, "%s", failure.text);
    /* Only a write can change a mount point (one file bound into a container), or another user's file in a
     * folder such as /tmp, or on Windows a file that a viewer holds. */
    if (write->before_overwrite)
        write->before_overwrite(write->target);
    return tg_file_copy(write->staged, write->target, error) && tg_file_sync_path(write->target, error);
}

bool tg_durable_flush(const tg_durable *write, tg_error *error) {
    return !write->folder[0] || tg_file_sync_path(write->staged, error);
}

bool tg_durable_place(tg_durable *write, tg_error *error) {
    if (!write->folder[0])
        return true;
    /* Fails for a first save, and on file systems without permissions: neither should cost the save. */
    tg_file_copy_permissions(write->target, write->staged, NULL);
    bool ok = move_into_place(write, error);
    tg_durable_abandon(write);
    return ok;
}

bool tg_durable_flush_folder(const tg_durable *write, tg_error *error) {
    char parent[TG_PATH_MAX];
    tg_path_parent(parent, write->target);
    return tg_file_sync_path(parent, error);
}

bool tg_durable_commit(tg_durable *write, tg_error *error) {
    bool ok = !write->folder[0] || (tg_durable_flush(write, error) && tg_durable_place(write, error) &&
                                    tg_durable_flush_folder(write, error));
    tg_durable_abandon(write);
    return ok;
}

void tg_durable_abandon(tg_durable *write) {
    if (write->folder[0])
        tg_file_remove(write->reused ? write->staged : write->folder, NULL);
    write->folder[0] = '\0';
}

static bool write_bytes(const char *path, const void *bytes, size_t size, bool is_private, tg_error *error) {
    tg_durable write;
    if (!tg_durable_begin(&write, path, error))
        return false;
    if (is_private)
        tg_owner_ensure_file(write.staged);
    tg_file file = TG_NO_FILE;
    bool ok = tg_file_open(&file, write.staged, TG_OPEN_CREATE, error) &&
              (tg_file_write(file, bytes, size, error) || tg_error_context(error, "%s", path));
    tg_file_close(&file);
    ok = ok && tg_durable_commit(&write, error);
    tg_durable_abandon(&write);
    return ok;
}

bool tg_durable_write(const char *path, const void *bytes, size_t size, tg_error *error) {
    return write_bytes(path, bytes, size, false, error);
}

bool tg_durable_write_private(const char *path, const void *bytes, size_t size, tg_error *error) {
    return write_bytes(path, bytes, size, true, error);
}

bool tg_durable_copy(const char *from, const char *to, tg_error *error) {
    tg_durable write;
    if (!tg_durable_begin(&write, to, error))
        return false;
    bool ok = tg_file_copy(from, write.staged, error);
    if (ok && write.folder[0])
        tg_file_copy_permissions(from, write.staged, NULL);
    ok = ok && tg_durable_commit(&write, error);
    tg_durable_abandon(&write);
    return ok;
}

bool tg_durable_rescue(tg_file *file, const char *path, tg_error *error) {
    char buffer[32768];
    tg_file copy = TG_NO_FILE;
    tg_owner_ensure_file(path);
    bool ok = tg_file_open(&copy, path, TG_OPEN_APPEND, error);
    for (size_t at = 0, got = 1; ok && got; at += got)
        ok = tg_file_read_at(*file, at, buffer, sizeof buffer, &got, error) &&
             tg_file_write(copy, buffer, got, error);
    tg_file_close(ok ? file : &copy);
    if (ok)
        *file = copy;
    return ok;
}

/* A requeued job or a new container has another host name, and we cannot ask after the owner there. */
static bool is_abandoned(const char *name, const char *path) {
    const char *rest = name + strlen(STAGING);
    tg_file_info info;
    return strspn(rest, "0123456789abcdef") == 8 && rest[8] == '-' &&
           !rest[8 + strspn(rest + 8, "0123456789-")] && tg_file_describe(path, &info, NULL) &&
           tg_clock_wall() - (double)info.modified_ns / 1e9 > 86400;
}

void tg_durable_remove_stale(const char *folder) {
    char prefix[32];
    TG_FORMAT(prefix, STAGING_PREFIX, tg_process_machine_id());
    tg_process owner;
    TG_EACH_ENTRY (entry, folder)
        if (tg_text_starts_with(entry.name, prefix)
                ? !tg_process_identify(strtoll(entry.name + strlen(prefix), NULL, 10), &owner)
                : tg_text_starts_with(entry.name, STAGING) && is_abandoned(entry.name, entry.path))
            tg_file_remove(entry.path, NULL);
}
