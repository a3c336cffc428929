/* Windows announces no reads, but NTFS renews a time of last access that is over an hour old. So we put that
 * time back, and look whether it has moved. Since this can be turned off, a time that stands still proves
 * nothing. No handle stays open, as that could make the job's next save fail. */
#include "os/read_watch.h"

#include <stdlib.h>

#include "os/windows/handle.h"
#include "os/windows/wide.h"

enum { MOST_FILES = 64 };

static const FILETIME long_ago = {.dwHighDateTime = 0x01C00000}; /* in the year 2000 */

typedef struct {
    int count;
    struct {
        wchar_t path[TG_PATH_MAX];
        FILETIME modified;
    } files[MOST_FILES];
} watched;

static void add_file(watched *all, const char *path) {
    tg_file_info info;
    wchar_t *wide = all->files[all->count].path;
    if (!tg_file_describe(path, &info, NULL) || info.kind != TG_FILE_REGULAR ||
        !tg_wide_from_path(wide, path))
        return;
    HANDLE file = tg_handle_open(wide, FILE_READ_ATTRIBUTES | FILE_WRITE_ATTRIBUTES, 0);
    if (file != INVALID_HANDLE_VALUE && SetFileTime(file, NULL, &long_ago, NULL) &&
        GetFileTime(file, NULL, NULL, &all->files[all->count].modified))
        all->count++;
    tg_handle_close(file);
}

void tg_read_watch_start(tg_read_watch *watch, const char *path) {
    watched *all = calloc(1, sizeof *all);
    *watch = (tg_read_watch){.handle = all ? (tg_file)all : TG_NO_FILE, .state = TG_READ_UNKNOWN};
    if (!all)
        return;
    add_file(all, path);
    TG_EACH_ENTRY (entry, path) {
        if (all->count == MOST_FILES)
            break;
        add_file(all, entry.path);
    }
}

tg_read_state tg_read_watch_check(tg_read_watch *watch) {
    const watched *all = watch->handle == TG_NO_FILE ? NULL : (const watched *)watch->handle;
    for (int i = 0; all && i < all->count && watch->state != TG_READ_SEEN; i++) {
        WIN32_FILE_ATTRIBUTE_DATA now;
        /* FAT rounds the time that we set to a day, hence the margin of a few. */
        if (GetFileAttributesExW(all->files[i].path, GetFileExInfoStandard, &now) &&
            CompareFileTime(&now.ftLastWriteTime, &all->files[i].modified) == 0 &&
            now.ftLastAccessTime.dwHighDateTime > long_ago.dwHighDateTime + 1000)
            watch->state = TG_READ_SEEN;
    }
    return watch->state;
}

void tg_read_watch_stop(tg_read_watch *watch) {
    if (watch->handle != TG_NO_FILE)
        free((watched *)watch->handle);
    watch->handle = TG_NO_FILE;
}
