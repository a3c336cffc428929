#include "os/windows/wide.h"

#include <stdlib.h>
#include <string.h>
#include <windows.h>

bool tg_wide_from_text(wchar_t *out, size_t capacity, const char *text) {
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, out, (int)capacity) > 0;
}

bool tg_wide_to_text(char *out, size_t capacity, const wchar_t *wide) {
    return WideCharToMultiByte(CP_UTF8, 0, wide, -1, out, (int)capacity, NULL, NULL) > 0;
}

wchar_t *tg_wide_copy(const char *text) {
    size_t capacity = strlen(text) + 1;
    wchar_t *wide = malloc(capacity * sizeof *wide);
    if (wide && tg_wide_from_text(wide, capacity, text))
        return wide;
    free(wide);
    return NULL;
}

bool tg_wide_from_path(wchar_t *out, const char *path) {
    enum { ROOM = TG_PATH_MAX - 8 };
    wchar_t full[ROOM];
    if (!path[0]) {
        SetLastError(ERROR_PATH_NOT_FOUND);
        return false;
    }
    /* The prefix turns off the handling of "/", "." and "..", so that comes first. */
    DWORD length = tg_wide_from_text(out, TG_PATH_MAX, path) ? GetFullPathNameW(out, ROOM, full, NULL) : 0;
    if (length >= ROOM)
        SetLastError(ERROR_FILENAME_EXCED_RANGE);
    if (length == 0 || length >= ROOM)
        return false;
    bool is_share = wcsncmp(full, L"\\\\", 2) == 0;
    bool has_prefix = is_share && (full[2] == L'?' || full[2] == L'.') && full[3] == L'\\';
    wcscpy(out, has_prefix ? L"" : is_share ? L"\\\\?\\UNC" : L"\\\\?\\");
    wcscat(out, is_share && !has_prefix ? full + 1 : full);
    return true;
}

bool tg_wide_to_path(char *out, const wchar_t *wide) {
    if (wcsncmp(wide, L"\\\\?\\UNC\\", 8) == 0) {
        out[0] = '\\';
        return tg_wide_to_text(out + 1, TG_PATH_MAX - 1, wide + 7);
    }
    bool has_drive = wcsncmp(wide, L"\\\\?\\", 4) == 0 && wide[4] && wide[5] == L':';
    return tg_wide_to_text(out, TG_PATH_MAX, has_drive ? wide + 4 : wide);
}
