/* Open files. folder.c has what goes by name. */
#include "os/file.h"

#include <stdlib.h>

#include "os/error.h"
#include "os/windows/handle.h"
#include "os/windows/wide.h"

enum { LARGEST_TRANSFER = 16 << 20, COPY_BLOCK = 1 << 20 };

tg_file tg_file_standard(tg_standard which) {
    static const DWORD names[] = {STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE};
    return (tg_file)GetStdHandle(names[which]);
}

bool tg_file_is_terminal(tg_file file) {
    DWORD mode;
    return GetConsoleMode((HANDLE)file, &mode);
}

bool tg_file_open(tg_file *file, const char *path, tg_open_mode mode, tg_error *error) {
    static const struct {
        DWORD access, creation;
    } modes[] = {
        [TG_OPEN_READ] = {GENERIC_READ, OPEN_EXISTING},
        [TG_OPEN_CREATE] = {GENERIC_READ | GENERIC_WRITE, CREATE_ALWAYS},
        [TG_OPEN_APPEND] = {GENERIC_READ | (FILE_GENERIC_WRITE & ~FILE_WRITE_DATA), OPEN_ALWAYS},
        [TG_OPEN_UPDATE] = {GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS},
    };
    wchar_t wide[TG_PATH_MAX];
    *file = TG_NO_FILE;
    int tries = 0;
    if (tg_wide_from_path(wide, path)) {
        do
            *file = (tg_file)CreateFileW(wide, modes[mode].access, TG_SHARE_ALL, NULL, modes[mode].creation,
                                         FILE_ATTRIBUTE_NORMAL, NULL);
        while (*file == TG_NO_FILE && tg_handle_should_retry(&tries, false));
    }
    return *file != TG_NO_FILE || tg_os_fail(error, "cannot open %s", path);
}

void tg_file_close(tg_file *file) {
    tg_handle_close((HANDLE)*file);
    *file = TG_NO_FILE;
}

static DWORD piece(size_t size) {
    return (DWORD)min(size, LARGEST_TRANSFER);
}

static OVERLAPPED position(uint64_t offset) {
    return (OVERLAPPED){.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
}

/* A transfer at an offset moves the file's own position too, so those note it and put it back. */
static LARGE_INTEGER tell(tg_file file) {
    LARGE_INTEGER here = {.QuadPart = 0};
    SetFilePointerEx((HANDLE)file, here, &here, FILE_CURRENT);
    return here;
}

bool tg_file_read(tg_file file, void *buffer, size_t size, size_t *got, tg_error *error) {
    DWORD count = 0;
    bool ok;
    do /* on a pipe, a write of no bytes arrives as a read of none */
        ok = ReadFile((HANDLE)file, buffer, piece(size), &count, NULL);
    while (ok && !count && size && GetFileType((HANDLE)file) == FILE_TYPE_PIPE);
    *got = count;
    return ok || GetLastError() == ERROR_BROKEN_PIPE || tg_os_fail(error, "cannot read");
}

bool tg_file_read_at(tg_file file, uint64_t offset, void *buffer, size_t size, size_t *got, tg_error *error) {
    LARGE_INTEGER here = tell(file);
    bool ok = true;
    *got = 0;
    for (DWORD count = 1; ok && count && *got < size; *got += count) {
        OVERLAPPED at = position(offset + *got);
        ok = ReadFile((HANDLE)file, (char *)buffer + *got, piece(size - *got), &count, &at) ||
             GetLastError() == ERROR_HANDLE_EOF || tg_os_fail(error, "cannot read");
    }
    SetFilePointerEx((HANDLE)file, here, NULL, FILE_BEGIN);
    return ok;
}

bool tg_file_write(tg_file file, const void *bytes, size_t size, tg_error *error) {
    DWORD count;
    for (size_t done = 0; done < size; done += count)
        if (!WriteFile((HANDLE)file, (const char *)bytes + done, piece(size - done), &count, NULL))
            return tg_os_fail(error, "cannot write");
    return true;
}

bool tg_file_write_at(tg_file file, uint64_t offset, const void *bytes, size_t size, tg_error *error) {
    LARGE_INTEGER here = tell(file);
    bool ok = true;
    DWORD count;
    for (size_t done = 0; ok && done < size; done += count) {
        OVERLAPPED at = position(offset + done);
        ok = WriteFile((HANDLE)file, (const char *)bytes + done, piece(size - done), &count, &at) ||
             tg_os_fail(error, "cannot write");
    }
    SetFilePointerEx((HANDLE)file, here, NULL, FILE_BEGIN);
    return ok;
}

uint64_t tg_file_inode(tg_file file) {
    (void)file;
    return 0;
}

bool tg_file_truncate(tg_file file, uint64_t size, tg_error *error) {
    FILE_END_OF_FILE_INFO end = {.EndOfFile.QuadPart = (LONGLONG)size};
    return SetFileInformationByHandle((HANDLE)file, FileEndOfFileInfo, &end, sizeof end) ||
           tg_os_fail(error, "cannot truncate");
}

/* NTFS keeps the room until the file's last handle closes. One that only appends may not ask for it. */
void tg_file_reserve(tg_file file, uint64_t size) {
    HANDLE writer = ReOpenFile((HANDLE)file, GENERIC_WRITE, TG_SHARE_ALL, 0);
    FILE_ALLOCATION_INFO room;
    if (writer != INVALID_HANDLE_VALUE && GetFileSizeEx(writer, &room.AllocationSize)) {
        room.AllocationSize.QuadPart += (LONGLONG)size;
        SetFileInformationByHandle(writer, FileAllocationInfo, &room, sizeof room);
    }
    tg_handle_close(writer);
}

bool tg_file_sync(tg_file file, tg_error *error) {
    /* Some network and virtual drives cannot flush at all; that is no reason to fail a save. */
    return FlushFileBuffers((HANDLE)file) || GetLastError() == ERROR_INVALID_FUNCTION ||
           GetLastError() == ERROR_NOT_SUPPORTED || GetFileType((HANDLE)file) != FILE_TYPE_DISK ||
           tg_os_fail(error, "cannot flush");
}

bool tg_file_sync_path(const char *path, tg_error *error) {
    wchar_t wide[TG_PATH_MAX];
    DWORD attributes = tg_wide_from_path(wide, path) ? GetFileAttributesW(wide) : INVALID_FILE_ATTRIBUTES;
    if (attributes == INVALID_FILE_ATTRIBUTES)
        return tg_os_fail(error, "cannot open %s", path);
    bool is_folder = attributes & FILE_ATTRIBUTE_DIRECTORY;
    HANDLE file;
    for (int tries = 0; (file = tg_handle_open(wide, FILE_APPEND_DATA, 0)) == INVALID_HANDLE_VALUE;) {
        /* A flush takes the right to write. What we may not write, we have not written. */
        if (is_folder || GetLastError() == ERROR_ACCESS_DENIED)
            return true;
        if (!tg_handle_should_retry(&tries, false))
            return tg_os_fail(error, "cannot open %s", path);
    }
    /* Only NTFS and ReFS flush a folder. */
    bool ok = tg_file_sync((tg_file)file, error) || is_folder || tg_error_context(error, "%s", path);
    tg_handle_close(file);
    return ok;
}

/* The cache manager starts within a second by itself. */
void tg_file_start_writeback(const char *path) {
    (void)path;
}

/* An open that denies writing fails exactly when the file has a writer. The flag reserves an oplock, by which
 * a writer that comes meanwhile waits for us to close, rather than being refused. */
tg_writers tg_file_writers(const char *path) {
    static const DWORD requiring_oplock = 0x00040000;
    wchar_t wide[TG_PATH_MAX];
    if (!tg_wide_from_path(wide, path))
        return TG_WRITERS_UNKNOWN;
    HANDLE file = CreateFileW(wide, FILE_READ_DATA, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL, OPEN_EXISTING,
                              requiring_oplock, NULL);
    tg_handle_close(file);
    return file != INVALID_HANDLE_VALUE                ? TG_WRITERS_NONE
           : GetLastError() == ERROR_SHARING_VIOLATION ? TG_WRITERS_SOME
                                                       : TG_WRITERS_UNKNOWN;
}

/* Not CopyFile, which keeps writers out of the source, and copies its times and its other streams. */
bool tg_file_copy_uncached(tg_file from, tg_file to, uint64_t offset, size_t size) {
    (void)from, (void)to, (void)offset, (void)size;
    return false;
}

bool tg_file_copy(const char *from, const char *to, tg_error *error) {
    tg_file source = TG_NO_FILE, target = TG_NO_FILE;
    char *block = malloc(COPY_BLOCK);
    if (!block)
        return tg_fail_no_memory(error);
    bool ok =
        tg_file_open(&source, from, TG_OPEN_READ, error) && tg_file_open(&target, to, TG_OPEN_CREATE, error);
    for (size_t got = 1; ok && got;)
        ok = (tg_file_read(source, block, COPY_BLOCK, &got, error) &&
              tg_file_write(target, block, got, error)) ||
             tg_error_context(error, "cannot copy %s to %s", from, to);
    tg_file_close(&source);
    tg_file_close(&target);
    free(block);
    return ok;
}
