/* Both separators are accepted. What we put together has backslashes, and never the \\?\ prefix. */
#include "os/path.h"

#include <string.h>
#include <windows.h>
#include <winioctl.h>

#include "base/text.h"
#include "os/error.h"
#include "os/windows/handle.h"
#include "os/windows/wide.h"

enum { MOST_LINKS = 32 };

static bool is_separator(char letter) {
    return letter == '/' || letter == '\\';
}

/* The length of "C:\", "C:", "\" or "\\server\share\", which have no parent. */
static size_t root_length(const char *path) {
    if (path[0] && path[1] == ':')
        return is_separator(path[2]) ? 3 : 2;
    if (!is_separator(path[0]) || !is_separator(path[1]))
        return is_separator(path[0]);
    size_t length = 2;
    for (int part = 0; part < 2; part++) {
        length += strcspn(path + length, "/\\");
        length += path[length] != '\0';
    }
    return length;
}

const char *tg_path_name(const char *path) {
    const char *root_end = path + root_length(path), *name = path + strlen(path);
    while (name > root_end && !is_separator(name[-1]))
        name--;
    return name;
}

void tg_path_parent(char *out, const char *path) {
    size_t length = (size_t)(tg_path_name(path) - path);
    if (length == 0)
        tg_text_format(out, TG_PATH_MAX, ".");
    else
        tg_text_format(out, TG_PATH_MAX, "%.*s", (int)(length - (length > root_length(path))), path);
}

bool tg_path_is_rooted(const char *path) {
    return root_length(path) > 0;
}

bool tg_path_join(char *out, const char *folder, const char *name, tg_error *error) {
    char joined[TG_PATH_MAX];
    size_t length = strlen(folder);
    bool is_open = !length || is_separator(folder[length - 1]) || (length == 2 && folder[1] == ':');
    if (!TG_FORMAT(joined, "%s%s%s", folder, is_open ? "" : "\\", name))
        return tg_fail(error, TG_ERROR_OTHER, "a path is over %d bytes: %.200s...", TG_PATH_MAX - 1, joined);
    for (char *slash = joined; (slash = strchr(slash, '/'));)
        *slash = '\\';
    memcpy(out, joined, strlen(joined) + 1);
    return true;
}

bool tg_path_absolute(char *out, const char *path, tg_error *error) {
    wchar_t wide[TG_PATH_MAX];
    if (!tg_wide_from_path(wide, path[0] ? path : ".") || !tg_wide_to_path(out, wide))
        return tg_os_fail(error, "cannot use the path %.200s", path);
    for (size_t length = strlen(out); length > root_length(out) && out[length - 1] == '\\';)
        out[--length] = '\0';
    return true;
}

/* False when nothing is at `path`, which is absolute. Also mends its case and its short (8.3) names. */
static bool final_path(char *out, const char *path) {
    wchar_t wide[TG_PATH_MAX];
    HANDLE file = tg_wide_from_path(wide, path) ? tg_handle_open(wide, 0, 0) : INVALID_HANDLE_VALUE;
    if (file == INVALID_HANDLE_VALUE)
        return false;
    DWORD length = GetFinalPathNameByHandleW(file, wide, TG_PATH_MAX, 0);
    tg_handle_close(file);
    /* RAM disks and some cloud drives cannot say. */
    return (length && length < TG_PATH_MAX && tg_wide_to_path(out, wide)) ||
           tg_text_format(out, TG_PATH_MAX, "%s", path);
}

static bool read_link(char *out, const char *path) {
    struct { /* REPARSE_DATA_BUFFER, which only the driver kit declares */
        ULONG tag;
        USHORT size, reserved, target_offset, target_size, shown_offset, shown_size;
        ULONG flags;
        wchar_t names[2 * TG_PATH_MAX];
    } link;
    DWORD got;
    if (!tg_wide_from_path(link.names, path))
        return false;
    HANDLE file = tg_handle_open(link.names, 0, FILE_FLAG_OPEN_REPARSE_POINT);
    bool ok = file != INVALID_HANDLE_VALUE &&
              DeviceIoControl(file, FSCTL_GET_REPARSE_POINT, NULL, 0, &link, sizeof link - sizeof(ULONG),
                              &got, NULL) &&
              link.tag == IO_REPARSE_TAG_SYMLINK;
    tg_handle_close(file);
    if (!ok)
        return false;
    wchar_t *target = link.names + link.target_offset / sizeof *target;
    target[link.target_size / sizeof *target] = L'\0';
    if (wcsncmp(target, L"\\??\\", 4) == 0)
        target[1] = L'\\';
    return tg_wide_to_path(out, target);
}

bool tg_path_resolve(char *out, const char *path, tg_error *error) {
    char current[TG_PATH_MAX], parent[TG_PATH_MAX], folder[TG_PATH_MAX], link[TG_PATH_MAX];
    if (!tg_path_absolute(current, path, error))
        return false;
    /* A link whose target is yet to be written cannot be opened, so follow those by hand. */
    for (int links = 0; !final_path(out, current); links++) {
        tg_path_parent(parent, current);
        if (links == MOST_LINKS || !final_path(folder, parent))
            return tg_os_fail(error, "cannot resolve %s", path);
        if (!read_link(link, current))
            return tg_path_join(out, folder, tg_path_name(current), error);
        if (!tg_path_join(link, root_length(link) ? "" : folder, link, error) ||
            !tg_path_absolute(current, link, error))
            return false;
    }
    return true;
}
