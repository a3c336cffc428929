/* Opening files so as to be in nobody's way, and waiting for those who are in ours. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <windows.h>

enum { TG_SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };

/* Opens a file or a folder that exists, in one try. Others may still write, rename and delete it. */
HANDLE tg_handle_open(const wchar_t *path, DWORD access, DWORD flags);
/* Keeps the thread's last error, and accepts both kinds of no handle. */
void tg_handle_close(HANDLE handle);
/* Since 1970. */
int64_t tg_handle_time_ns(FILETIME time);

/* Call after a failure, with `*tries` 0 at first. If the last error may only mean that a scanner, an indexer
 * or a viewer has the file open, this waits a little and returns true, for about 3 s in all. A file in use
 * gives "access denied" to a rename or a delete: `denied_too` is for those. */
bool tg_handle_should_retry(int *tries, bool denied_too);
