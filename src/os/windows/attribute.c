#include "os/attribute.h"

#include <windows.h>

#include "base/text.h"
#include "os/file.h"

static bool open_stream(tg_file *stream, const char *path, const char *name, tg_open_mode mode) {
    char full[TG_PATH_MAX];
    return TG_FORMAT(full, "%s:%s", path, name) && tg_file_open(stream, full, mode, NULL);
}

bool tg_attribute_write(const char *path, const char *name, const void *bytes, size_t size) {
    tg_file file = TG_NO_FILE, stream = TG_NO_FILE;
    FILETIME modified;
    /* All of a file's streams share its times, so writing one would make the file look rewritten. */
    bool ok = tg_file_open(&file, path, TG_OPEN_READ, NULL) &&
              GetFileTime((HANDLE)file, NULL, NULL, &modified) &&
              open_stream(&stream, path, name, TG_OPEN_CREATE);
    if (ok) {
        ok = tg_file_write(stream, bytes, size, NULL);
        SetFileTime((HANDLE)stream, NULL, NULL, &modified);
    }
    tg_file_close(&stream);
    tg_file_close(&file);
    return ok;
}

bool tg_attribute_read(const char *path, const char *name, void *bytes, size_t size) {
    tg_file stream = TG_NO_FILE;
    size_t got, more;
    char byte;
    bool ok = open_stream(&stream, path, name, TG_OPEN_READ) &&
              tg_file_read_at(stream, 0, bytes, size, &got, NULL) && got == size &&
              tg_file_read_at(stream, size, &byte, 1, &more, NULL) && !more;
    tg_file_close(&stream);
    return ok;
}

bool tg_attribute_is_supported(const char *path) {
    tg_file file = TG_NO_FILE;
    DWORD flags = 0;
    if (tg_file_open(&file, path, TG_OPEN_READ, NULL))
        GetVolumeInformationByHandleW((HANDLE)file, NULL, 0, NULL, NULL, &flags, NULL, 0);
    tg_file_close(&file);
    return (flags & FILE_NAMED_STREAMS) != 0;
}
