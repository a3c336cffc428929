/* A lock can be tested only by taking it, so the holder has two bytes: one that keeps other takers out, and
 * one that shows it to testers, for which it can afford to wait. Both lie past the end, where no
 * read goes. */
#include "os/lock.h"

#include <windows.h>

#include "os/error.h"

enum { KEEPS_OUT = 1 << 30, SHOWS };

static bool lock_byte(tg_file file, DWORD offset, DWORD flags) {
    return LockFileEx((HANDLE)file, flags, 0, 1, 0, &(OVERLAPPED){.Offset = offset});
}

bool tg_lock_take(tg_file *lock, const char *path, tg_error *error) {
    if (!tg_file_open(lock, path, TG_OPEN_APPEND, error))
        return false;
    if (lock_byte(*lock, KEEPS_OUT, LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY) &&
        lock_byte(*lock, SHOWS, LOCKFILE_EXCLUSIVE_LOCK))
        return true;
    tg_file_close(lock);
    return tg_os_fail(error, "cannot lock %s", path);
}

bool tg_lock_is_held(const char *path) {
    tg_file file;
    if (!tg_file_open(&file, path, TG_OPEN_READ, NULL))
        return false;
    bool is_free = lock_byte(file, SHOWS, LOCKFILE_FAIL_IMMEDIATELY);
    bool held = !is_free && GetLastError() == ERROR_LOCK_VIOLATION;
    if (is_free)
        UnlockFile((HANDLE)file, SHOWS, 0, 1, 0);
    tg_file_close(&file);
    return held;
}
