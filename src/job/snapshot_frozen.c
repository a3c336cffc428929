#include "job/snapshot_frozen.h"

#include <libdeflate.h>

#include "disk/durable.h"
#include "formats/bytes.h"
#include "snapshot/file.h"

enum { PIECE = 1 << 20 };

static bool write_storage(tg_snapshot_file *file, const char *path, const char *bytes, uint64_t size,
                          uint32_t crc) {
    char *written = malloc(PIECE);
    bool ok = written && tg_snapshot_file_begin_storage(file, size, crc, NULL);
    uint32_t found = 0;
    for (uint64_t at = 0; ok && at < size; at += PIECE) {
        size_t wanted = (size_t)tg_bytes_least(PIECE, size - at), got = 0;
        ok = tg_file_write(file->zip.file, bytes + at, wanted, NULL) &&
             tg_file_read_part(path, file->zip.offset - size + at, written, wanted, &got, NULL);
        found = libdeflate_crc32(found, written, got);
    }
    free(written);
    return ok && found == crc;
}

int tg_job_snapshot_write_frozen(const char *path, const void *pickle, uint64_t pickle_size,
                                 const void *bytes, uint64_t size, uint32_t crc) {
    tg_snapshot_file file = {.zip.file = TG_NO_FILE};
    tg_durable write;
    char folder[TG_PATH_MAX];
    tg_path_parent(folder, path);
    tg_durable_remove_stale(folder);
    if (!tg_durable_begin(&write, path, NULL))
        return false;
    bool ok = tg_snapshot_file_begin_archive(&file, write.staged, pickle, (size_t)pickle_size, NULL) &&
              write_storage(&file, write.staged, bytes, size, crc) &&
              tg_snapshot_file_end_archive(&file, NULL);
    tg_file_close(&file.zip.file);
    free(file.zip.records.items);
    if (!ok)
        tg_durable_abandon(&write);
    return ok && tg_durable_commit(&write, NULL);
}
