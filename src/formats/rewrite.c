#include "formats/rewrite.h"

#include <libdeflate.h>
#include <string.h>

#include "formats/bytes.h"
#include "formats/repickle.h"
#include "formats/zip_write.h"

/* Takes the piece's CRC and, unless `out` is TG_NO_FILE, copies it there. */
static bool copy_piece(tg_contents *contents, tg_piece *piece, tg_file out, uint32_t *crc, tg_error *error) {
    _Alignas(64) uint8_t buffer[65536];
    uint8_t *inflated = piece->deflated_size ? tg_contents_load_piece(contents, piece) : NULL;
    bool read = inflated || !piece->deflated_size, written = true;
    *crc = 0;
    for (uint64_t done = 0; read && written && done < piece->size; done += sizeof buffer) {
        size_t size = (size_t)tg_bytes_least(sizeof buffer, piece->size - done);
        const uint8_t *bytes = inflated ? inflated + done : buffer;
        if ((read = inflated || tg_contents_read(contents, piece->offset + done, buffer, size))) {
            *crc = libdeflate_crc32(*crc, bytes, size);
            written = out == TG_NO_FILE || tg_file_write(out, bytes, size, error);
        }
    }
    free(inflated);
    if (written && (!read || (piece->has_crc && *crc != piece->expected_crc)))
        return tg_fail(error, TG_ERROR_OTHER, "%s changed while it was read", contents->path);
    return written;
}

static bool add_storage(tg_contents *contents, tg_piece *piece, tg_zip_writer *zip, tg_error *error) {
    uint32_t crc;
    if (!piece->has_crc && !copy_piece(contents, piece, TG_NO_FILE, &piece->expected_crc, error))
        return false;
    piece->has_crc = true;
    return tg_zip_begin_record(zip, piece->name, piece->size, piece->expected_crc, error) &&
           copy_piece(contents, piece, zip->file, &crc, error);
}

static bool rewrite_pytorch(tg_contents *contents, tg_file out, tg_error *error) {
    tg_zip_writer zip = {.file = out};
    tg_repickled pickle = {0};
    const char *order = contents->big_endian ? "big" : "little";
    bool ok = tg_repickle(contents, contents->format == TG_FORMAT_TORCHSCRIPT, &pickle, error) &&
              tg_zip_add_record(&zip, "data.pkl", pickle.items, pickle.count, error) &&
              tg_zip_add_record(&zip, "byteorder", order, strlen(order), error);
    for (size_t at = 0; ok && at < contents->pieces.count; at++) {
        tg_piece *piece = &contents->pieces.items[at];
        if (piece->in_tensor && !piece->fault && strncmp(piece->name, "data/", 5) == 0)
            ok = add_storage(contents, piece, &zip, error);
    }
    ok = ok && tg_zip_add_record(&zip, "version", "3\n", 2, error) && tg_zip_finish(&zip, error);
    free(pickle.items);
    free(zip.records.items);
    return ok;
}

static char *make_header(tg_contents *contents) {
    json_int_t offset = 0;
    for (size_t at = 0; at < contents->pieces.count; at++) {
        const tg_piece *piece = &contents->pieces.items[at];
        json_int_t end = offset + (piece->fault ? 0 : (json_int_t)piece->size);
        if (piece->fault)
            json_object_del(contents->header, piece->name);
        else if (json_object_set_new(json_object_get(contents->header, piece->name), "data_offsets",
                                     json_pack("[II]", offset, end)) != 0)
            return NULL;
        offset = end;
    }
    return json_dumps(contents->header, JSON_COMPACT);
}

static bool rewrite_safetensors(tg_contents *contents, tg_file out, tg_error *error) {
    char *header = make_header(contents);
    if (!header)
        return tg_fail(error, TG_ERROR_NO_MEMORY, "there is not enough memory to rewrite its header");
    size_t size = strlen(header), padding = (8 - size % 8) % 8;
    uint8_t length[8];
    tg_bytes_put(length, 8, size + padding);
    bool ok = tg_file_write(out, length, 8, error) && tg_file_write(out, header, size, error) &&
              tg_file_write(out, "       ", padding, error);
    free(header);
    uint32_t crc;
    for (size_t at = 0; ok && at < contents->pieces.count; at++)
        ok = contents->pieces.items[at].fault ||
             copy_piece(contents, &contents->pieces.items[at], out, &crc, error);
    return ok;
}

bool tg_rewrite(tg_contents *contents, tg_file out, tg_error *error) {
    return contents->format == TG_FORMAT_SAFETENSORS ? rewrite_safetensors(contents, out, error)
                                                     : rewrite_pytorch(contents, out, error);
}
