/* Writes a zip as PyTorch reads them best: stored, aligned for mmap, and zip64 throughout. */
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "os/file.h"

typedef struct {
    char name[96];
    uint64_t header, size;
    uint32_t crc;
} tg_zip_record;

/* Set `file`, which stays the caller's, and zero the rest. The caller frees `records.items`. */
typedef struct {
    tg_file file;
    uint64_t offset;
    TG_ARRAY(tg_zip_record) records;
} tg_zip_writer;

/* Writes a record's header. The caller then writes exactly `size` bytes to the file. */
bool tg_zip_begin_record(tg_zip_writer *zip, const char *name, uint64_t size, uint32_t crc, tg_error *error);
bool tg_zip_add_record(tg_zip_writer *zip, const char *name, const void *bytes, size_t size, tg_error *error);
bool tg_zip_finish(tg_zip_writer *zip, tg_error *error);
