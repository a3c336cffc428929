#include "os/windows/handle.h"

#include "os/file_access.h"

enum { TRIES = 20, LONGEST_PAUSE_MS = 250 };

HANDLE tg_handle_open(const wchar_t *path, DWORD access, DWORD flags) {
    return CreateFileW(path, access, TG_SHARE_ALL, NULL, OPEN_EXISTING, flags | FILE_FLAG_BACKUP_SEMANTICS,
                       NULL);
}

void tg_handle_close(HANDLE handle) {
    DWORD number = GetLastError();
    if (handle && handle != INVALID_HANDLE_VALUE)
        CloseHandle(handle);
    SetLastError(number);
}

int64_t tg_handle_time_ns(FILETIME time) {
    static const uint64_t ticks_to_1970 = 116444736000000000;
    return (int64_t)((((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) - ticks_to_1970) * 100);
}

bool tg_handle_should_retry(int *tries, bool denied_too) {
    DWORD number = GetLastError();
    bool held = number == ERROR_SHARING_VIOLATION || number == ERROR_LOCK_VIOLATION ||
                number == ERROR_USER_MAPPED_FILE ||
                (denied_too && (number == ERROR_ACCESS_DENIED || number == ERROR_DIR_NOT_EMPTY));
    if (!held || *tries == TRIES)
        return false;
    Sleep(min(1 << *tries, LONGEST_PAUSE_MS));
    ++*tries;
    if (tg_file_access_take()) /* it may be our own reader, which can take longer than we would wait for
                                  another */
        tg_file_access_end();
    return true;
}
