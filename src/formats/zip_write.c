#include "formats/zip_write.h"

#include <libdeflate.h>
#include <string.h>

#include "formats/bytes.h"
#include "formats/zip.h"

enum { ZIP64_VERSION = 45, UTF8_NAME = 0x800, JANUARY_1980 = 0x21, HEADER_MAX = 320 };

static uint8_t *put_text(uint8_t *at, const char *text) {
    while (*text)
        *at++ = (uint8_t)*text++;
    return at;
}

/* The fields that a record's header and its entry in the directory share. */
static uint8_t *put_shared(uint8_t *at, const tg_zip_record *record, size_t extra_size) {
    at = tg_bytes_put(at, 2, ZIP64_VERSION);
    at = tg_bytes_put(at, 2, UTF8_NAME);
    at = tg_bytes_put(at, 4, 0); /* method and time */
    at = tg_bytes_put(at, 2, JANUARY_1980);
    at = tg_bytes_put(at, 4, record->crc);
    at = tg_bytes_put(at, 8, UINT64_MAX); /* both sizes are in the extra field */
    at = tg_bytes_put(at, 2, strlen(record->name));
    return tg_bytes_put(at, 2, extra_size);
}

static uint8_t *put_name_and_sizes(uint8_t *at, const tg_zip_record *record, size_t numbers) {
    at = tg_bytes_put(put_text(at, record->name), 2, 1);
    at = tg_bytes_put(at, 2, 8 * numbers);
    return tg_bytes_put(tg_bytes_put(at, 8, record->size), 8, record->size);
}

static bool emit(tg_zip_writer *zip, const uint8_t *start, const uint8_t *end, tg_error *error) {
    zip->offset += (uint64_t)(end - start);
    return tg_file_write(zip->file, start, (size_t)(end - start), error);
}

bool tg_zip_begin_record(tg_zip_writer *zip, const char *name, uint64_t size, uint32_t crc, tg_error *error) {
    tg_zip_record record = {.header = zip->offset, .size = size, .crc = crc};
    if (!TG_FORMAT(record.name, "archive/%s", name) || !TG_ARRAY_ADD(zip->records, record))
        return tg_fail(error, TG_ERROR_OTHER, "cannot add the record %s", name);
    uint8_t header[HEADER_MAX] = {0};
    size_t extra = 20 + 4; /* the sizes, and the head of the padding */
    size_t padding =
        (size_t)((0 - (zip->offset + TG_ZIP_LOCAL_SIZE + strlen(record.name) + extra)) % TG_ZIP_ALIGNMENT);
    uint8_t *at = put_shared(put_text(header, TG_ZIP_LOCAL), &record, extra + padding);
    at = tg_bytes_put(put_text(put_name_and_sizes(at, &record, 2), "FB"), 2, padding);
    zip->offset += size;
    return emit(zip, header, at + padding, error);
}

bool tg_zip_add_record(tg_zip_writer *zip, const char *name, const void *bytes, size_t size,
                       tg_error *error) {
    return tg_zip_begin_record(zip, name, size, libdeflate_crc32(0, bytes, size), error) &&
           tg_file_write(zip->file, bytes, size, error);
}

bool tg_zip_finish(tg_zip_writer *zip, tg_error *error) {
    uint8_t bytes[HEADER_MAX], *at;
    uint64_t start = zip->offset, count = zip->records.count;
    for (size_t index = 0; index < count; index++) {
        const tg_zip_record *record = &zip->records.items[index];
        at = put_shared(tg_bytes_put(put_text(bytes, TG_ZIP_ENTRY), 2, ZIP64_VERSION), record, 28);
        at = tg_bytes_put(tg_bytes_put(at, 6, 0), 4, 0); /* comment, disk and attributes */
        at = tg_bytes_put(at, 4, UINT32_MAX);
        at = tg_bytes_put(put_name_and_sizes(at, record, 3), 8, record->header);
        if (!emit(zip, bytes, at, error))
            return false;
    }
    at = tg_bytes_put(put_text(bytes, TG_ZIP_END64), 8, TG_ZIP_END64_SIZE - 12);
    at = tg_bytes_put(tg_bytes_put(at, 2, ZIP64_VERSION), 2, ZIP64_VERSION);
    at = tg_bytes_put(at, 8, 0); /* disks */
    at = tg_bytes_put(tg_bytes_put(at, 8, count), 8, count);
    at = tg_bytes_put(tg_bytes_put(at, 8, zip->offset - start), 8, start);

    at = tg_bytes_put(put_text(at, TG_ZIP_LOCATOR), 4, 0);
    at = tg_bytes_put(tg_bytes_put(at, 8, zip->offset), 4, 1);

    at = tg_bytes_put(put_text(at, TG_ZIP_END), 4, 0);
    at = tg_bytes_put(tg_bytes_put(at, 4, UINT32_MAX), 8, UINT64_MAX); /* see the zip64 record */
    return emit(zip, bytes, tg_bytes_put(at, 2, 0), error);
}
