/* The part of os/file.h that goes by name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/error.h"
#include "os/file.h"
#include "os/windows/handle.h"
#include "os/windows/wide.h"

/* A cloud drive's placeholder is a reparse point too, but stands for no other name. */
static bool is_link(const wchar_t *path) {
    FILE_ATTRIBUTE_TAG_INFO tag;
    HANDLE file = tg_handle_open(path, FILE_READ_ATTRIBUTES, FILE_FLAG_OPEN_REPARSE_POINT);
    bool linked = file != INVALID_HANDLE_VALUE &&
                  GetFileInformationByHandleEx(file, FileAttributeTagInfo, &tag, sizeof tag) &&
                  IsReparseTagNameSurrogate(tag.ReparseTag);
    tg_handle_close(file);
    return linked;
}

bool tg_file_describe(const char *path, tg_file_info *info, tg_error *error) {
    wchar_t wide[TG_PATH_MAX];
    if (!tg_wide_from_path(wide, path))
        return tg_os_fail(error, "cannot find %s", path);
    *info = (tg_file_info){.kind = TG_FILE_OTHER};
    if (wide[2] == L'.') /* \\.\NUL, or a pipe, which an open would connect to */
        return true;
    DWORD attributes = GetFileAttributesW(wide);
    if (attributes == INVALID_FILE_ATTRIBUTES)
        return tg_os_fail(error, "cannot find %s", path);
    info->is_link = attributes & FILE_ATTRIBUTE_REPARSE_POINT && is_link(wide);

    BY_HANDLE_FILE_INFORMATION facts;
    HANDLE file = tg_handle_open(wide, FILE_READ_ATTRIBUTES, 0);
    bool ok = file != INVALID_HANDLE_VALUE && GetFileInformationByHandle(file, &facts);
    tg_handle_close(file);
    if (!ok)
        return tg_os_fail(error, "cannot %s %s", info->is_link ? "follow the link" : "find", path);
    info->kind = facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? TG_FILE_FOLDER : TG_FILE_REGULAR;
    info->size = (uint64_t)facts.nFileSizeHigh << 32 | facts.nFileSizeLow;
    info->modified_ns = tg_handle_time_ns(facts.ftLastWriteTime);
    info->device = facts.dwVolumeSerialNumber;
    info->inode = (uint64_t)facts.nFileIndexHigh << 32 | facts.nFileIndexLow;
    info->links = facts.nNumberOfLinks;
    return true;
}

bool tg_file_is_writable(const char *path) {
    wchar_t wide[TG_PATH_MAX];
    if (!tg_wide_from_path(wide, path))
        return false;
    HANDLE file = tg_handle_open(wide, FILE_WRITE_DATA, 0);
    tg_handle_close(file);
    return file != INVALID_HANDLE_VALUE || GetLastError() == ERROR_SHARING_VIOLATION;
}

bool tg_file_link(const char *from, const char *to, tg_error *error) {
    char resolved[TG_PATH_MAX];
    wchar_t source[TG_PATH_MAX], target[TG_PATH_MAX];
    if (!tg_path_resolve(resolved, from, error))
        return false;
    bool ok = tg_wide_from_path(source, resolved) && tg_wide_from_path(target, to);
    for (int tries = 0; ok && !CreateHardLinkW(target, source, NULL);)
        ok = tg_handle_should_retry(&tries, false);
    return ok || tg_os_fail(error, "cannot link %s to %s", from, to);
}

/* No rename replaces a link to a folder, so the old link goes once the new one is known to be allowed. */
bool tg_file_redirect(const char *link, const char *target, bool is_folder, tg_error *error) {
    enum { ALLOW_UNPRIVILEGED = 2 };
    char name[TG_PATH_MAX + 16];
    wchar_t old[TG_PATH_MAX], staged[TG_PATH_MAX], leads_to[TG_PATH_MAX];
    snprintf(name, sizeof name, "%s.trainguard", link);
    DWORD flags = ALLOW_UNPRIVILEGED | (is_folder ? SYMBOLIC_LINK_FLAG_DIRECTORY : 0);
    bool ok = tg_wide_from_path(old, link) && tg_wide_from_path(staged, name) &&
              MultiByteToWideChar(CP_UTF8, 0, target, -1, leads_to, TG_PATH_MAX) &&
              CreateSymbolicLinkW(staged, leads_to, flags) &&
              (is_folder ? RemoveDirectoryW(old) : DeleteFileW(old)) && MoveFileW(staged, old);
    return ok || tg_os_fail(error, "cannot make %s lead to %s", link, target);
}

/* Unlike MoveFileEx, this replaces a file that is open, if its holders allow deletion. It takes NTFS. */
static bool rename_over_readers(const wchar_t *from, const wchar_t *to) {
    enum { FILE_RENAME_INFO_EX = 22, REPLACE_IF_EXISTS = 1, POSIX_SEMANTICS = 2 };
    struct { /* FILE_RENAME_INFO, whose flags older headers lack */
        DWORD flags;
        HANDLE root;
        DWORD size;
        wchar_t name[TG_PATH_MAX];
    } request = {.flags = REPLACE_IF_EXISTS | POSIX_SEMANTICS, .size = (DWORD)(wcslen(to) * sizeof *to)};
    memcpy(request.name, to, request.size);
    HANDLE file = tg_handle_open(from, DELETE, FILE_FLAG_OPEN_REPARSE_POINT);
    bool ok = file != INVALID_HANDLE_VALUE &&
              SetFileInformationByHandle(file, (FILE_INFO_BY_HANDLE_CLASS)FILE_RENAME_INFO_EX, &request,
                                         sizeof request);
    tg_handle_close(file);
    return ok;
}

static bool rename_once(const wchar_t *from, const wchar_t *to) {
    if (MoveFileExW(from, to, MOVEFILE_REPLACE_EXISTING))
        return true;
    DWORD number = GetLastError();
    bool ok = number == ERROR_ACCESS_DENIED && rename_over_readers(from, to);
    SetLastError(number);
    return ok;
}

bool tg_file_rename(const char *from, const char *to, tg_error *error) {
    wchar_t source[TG_PATH_MAX], target[TG_PATH_MAX];
    bool ok = tg_wide_from_path(source, from) && tg_wide_from_path(target, to);
    for (int tries = 0; ok && !rename_once(source, target);)
        ok = tg_handle_should_retry(&tries, true);
    return ok || tg_os_fail(error, "cannot move %s to %s", from, to);
}

bool tg_file_copy_permissions(const char *from, const char *to, tg_error *error) {
    wchar_t wide[TG_PATH_MAX];
    uint64_t descriptor[1024];
    DWORD needed;
    if (!tg_wide_from_path(wide, from) ||
        !GetFileSecurityW(wide, DACL_SECURITY_INFORMATION, descriptor, sizeof descriptor, &needed))
        return tg_os_fail(error, "cannot read the permissions of %s", from);
    return (tg_wide_from_path(wide, to) && SetFileSecurityW(wide, DACL_SECURITY_INFORMATION, descriptor)) ||
           tg_os_fail(error, "cannot set permissions of %s", to);
}

static bool is_missing(void) {
    return GetLastError() == ERROR_FILE_NOT_FOUND || GetLastError() == ERROR_PATH_NOT_FOUND;
}

bool tg_file_remove(const char *path, tg_error *error) {
    wchar_t wide[TG_PATH_MAX];
    DWORD attributes = tg_wide_from_path(wide, path) ? GetFileAttributesW(wide) : INVALID_FILE_ATTRIBUTES;
    if (attributes == INVALID_FILE_ATTRIBUTES)
        return is_missing() || tg_os_fail(error, "cannot remove %s", path);
    bool is_folder = attributes & FILE_ATTRIBUTE_DIRECTORY;
    bool emptied = true;
    if (is_folder && !(attributes & FILE_ATTRIBUTE_REPARSE_POINT && is_link(wide)))
        TG_EACH_ENTRY (entry, path)
            emptied = emptied && tg_file_remove(entry.path, error);
    if (!emptied)
        return false;
    if (attributes & FILE_ATTRIBUTE_READONLY)
        SetFileAttributesW(wide, attributes & ~FILE_ATTRIBUTE_READONLY);
    for (int tries = 0; !(is_folder ? RemoveDirectoryW(wide) : DeleteFileW(wide)) && !is_missing();)
        if (!tg_handle_should_retry(&tries, true))
            return tg_os_fail(error, "cannot remove %s", path);
    return true;
}

bool tg_folder_make(const char *path, tg_error *error) {
    wchar_t wide[TG_PATH_MAX];
    return (tg_wide_from_path(wide, path) && CreateDirectoryW(wide, NULL)) ||
           tg_os_fail(error, "cannot make the folder %s", path);
}

bool tg_folder_remove_empty(const char *path) {
    wchar_t wide[TG_PATH_MAX];
    tg_file_info info = {0};
    return tg_file_describe(path, &info, NULL) && !info.is_link && tg_wide_from_path(wide, path) &&
           RemoveDirectoryW(wide);
}

static HANDLE find_first(const char *path, WIN32_FIND_DATAW *entry) {
    char pattern[TG_PATH_MAX];
    wchar_t wide[TG_PATH_MAX];
    SetLastError(ERROR_FILENAME_EXCED_RANGE);
    return tg_path_join(pattern, path, "*", NULL) && tg_wide_from_path(wide, pattern)
               ? FindFirstFileExW(wide, FindExInfoBasic, entry, FindExSearchNameMatch, NULL, 0)
               : INVALID_HANDLE_VALUE;
}

/* FindFirstFile opens the search and reads the first entry in one call. */
typedef struct {
    HANDLE search;
    WIN32_FIND_DATAW entry;
    bool has_begun;
    char name[3 * MAX_PATH];
} finder;

tg_listing tg_listing_open(const char *folder, tg_error *error) {
    finder first = {0}, *self = NULL;
    first.search = find_first(folder, &first.entry);
    if (first.search == INVALID_HANDLE_VALUE) {
        tg_os_fail(error, "cannot list %s", folder);
    } else if ((self = malloc(sizeof *self))) {
        *self = first;
    } else {
        FindClose(first.search);
        tg_fail_no_memory(error);
    }
    return (tg_listing){.handle = self, .folder = folder};
}

const char *tg_listing_read(void *handle) {
    finder *self = handle;
    while (!self->has_begun || FindNextFileW(self->search, &self->entry)) {
        self->has_begun = true;
        if (tg_wide_to_text(self->name, sizeof self->name, self->entry.cFileName))
            return self->name;
    }
    return NULL;
}

void tg_listing_close(tg_listing *listing) {
    if (listing->handle)
        FindClose(((finder *)listing->handle)->search);
    free(listing->handle);
    listing->handle = NULL;
}

bool tg_folder_free_space(const char *path, uint64_t *bytes, tg_error *error) {
    char folder[TG_PATH_MAX];
    wchar_t wide[TG_PATH_MAX];
    tg_file_info info = {0};
    ULARGE_INTEGER available;
    if (!tg_file_describe(path, &info, error))
        return false;
    tg_path_parent(folder, path);
    /* It takes only a folder, and a share's only with a closing backslash. */
    if (!tg_path_join(folder, info.kind == TG_FILE_FOLDER ? path : folder, "", error))
        return false;
    if (!tg_wide_from_path(wide, folder) || !GetDiskFreeSpaceExW(wide, &available, NULL, NULL))
        return tg_os_fail(error, "cannot measure the disk of %s", path);
    *bytes = available.QuadPart;
    return true;
}
