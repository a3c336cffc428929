#include "formats/checksum.h"

#include <libdeflate.h>
#include <string.h>

#include "base/text.h"
#include "disk/durable.h"
#include "formats/bytes.h"
#include "formats/crc.h"
#include "os/attribute.h"
#include "os/file.h"

#define ATTRIBUTE "trainguard.checksum"
#define SIDECAR_SUFFIX ".trainguard"

/* A record: "TGC" and the version, then the file's size, parity, time and inode, the CRC of each block, and
 * the CRC of all that. It fits the 4 kB that ext4 gives a file's attributes. */
static const uint8_t magic[4] = {'T', 'G', 'C', 1};
enum { AT_SIZE = 4, AT_PARITY = 12, AT_TIME = 20, AT_INODE = 28, AT_BLOCKS = 36 };
enum { AT_CRC = AT_BLOCKS + 4 * TG_CHECKSUM_BLOCKS, RECORD_SIZE = AT_CRC + 4 };

uint64_t tg_checksum_block_size(uint64_t file_size) {
    uint64_t size = 64;
    while (file_size && (file_size - 1) / size >= TG_CHECKSUM_BLOCKS)
        size *= 2;
    return size;
}

uint64_t tg_checksum_parity(const void *bytes, size_t size, uint64_t offset) {
    const uint8_t *next = bytes, *end = next + size;
    uint64_t parity = 0;
    /* An inner loop of fixed length is what compilers vectorize best. */
    for (; end - next >= 512; next += 512)
        for (size_t at = 0; at < 512; at += 8) {
            uint64_t word;
            memcpy(&word, next + at, 8);
            parity ^= word;
        }
    for (size_t at = 0; next + at < end; at++)
        parity ^= (uint64_t)next[at] << at % 8 * 8;
    unsigned turn = offset % 8 * 8;
    return turn ? parity << turn | parity >> (64 - turn) : parity;
}

void tg_checksum_add(tg_checksum *checksum, const void *bytes, size_t size) {
    checksum->parity ^= tg_checksum_parity(bytes, size, checksum->size);
    uint32_t *blocks = checksum->blocks;
    for (const uint8_t *next = bytes; size;) {
        uint64_t block = tg_checksum_block_size(checksum->size + 1);
        if (block != tg_checksum_block_size(checksum->size)) {
            for (size_t at = 0; at < TG_CHECKSUM_BLOCKS / 2; at++)
                blocks[at] = tg_crc_shift(blocks[2 * at], block / 2) ^ blocks[2 * at + 1];
            memset(blocks + TG_CHECKSUM_BLOCKS / 2, 0, sizeof checksum->blocks / 2);
        }
        size_t piece = (size_t)tg_bytes_least(size, block - checksum->size % block);
        blocks[checksum->size / block] = libdeflate_crc32(blocks[checksum->size / block], next, piece);
        checksum->size += piece;
        next += piece;
        size -= piece;
    }
}

bool tg_checksum_file(const char *path, tg_checksum *checksum, tg_error *error) {
    tg_file file;
    if (!tg_file_open(&file, path, TG_OPEN_READ, error))
        return false;
    *checksum = (tg_checksum){0};
    _Alignas(64) uint8_t buffer[65536]; /* the kernel copies much faster to an aligned address */
    size_t got;
    bool ok;
    while ((ok = tg_file_read(file, buffer, sizeof buffer, &got, error)) && got)
        tg_checksum_add(checksum, buffer, got);
    tg_file_close(&file);
    return ok || tg_error_context(error, "%s", path);
}

bool tg_checksum_equal(const tg_checksum *one, const tg_checksum *other) {
    return one->size == other->size && one->parity == other->parity &&
           memcmp(one->blocks, other->blocks, sizeof one->blocks) == 0;
}

/* Both sums are linear. The parities give the changed bits and their place in a word; we then slide that
 * change back from the end of the block until it explains the difference between the CRCs. */
bool tg_checksum_locate(const tg_checksum *one, const tg_checksum *other, uint64_t *offset, uint8_t *bits) {
    uint64_t change = one->parity ^ other->parity, lane = 0, block = 0, differing = 0;
    for (; change && !(change & 0xFF); change >>= 8)
        lane++;
    for (size_t at = 0; at < TG_CHECKSUM_BLOCKS; at++)
        if (one->blocks[at] != other->blocks[at])
            block = at, differing++;
    if (one->size != other->size || differing != 1 || !change || change > 0xFF)
        return false;
    uint32_t step[256];
    for (uint32_t byte = 0; byte < 256; byte++)
        step[byte] = tg_crc_shift(byte, 1);
    uint64_t size = tg_checksum_block_size(one->size), start = block * size;
    uint32_t effect = step[change], wanted = one->blocks[block] ^ other->blocks[block];
    *bits = (uint8_t)change;
    for (*offset = tg_bytes_least(start + size, one->size); (*offset)-- > start;) {
        if (effect == wanted && *offset % 8 == lane)
            return true;
        effect = effect >> 8 ^ step[effect & 0xFF];
    }
    return false;
}

static bool sidecar_path(char *out, const char *path, tg_error *error) {
    char name[TG_PATH_MAX];
    TG_FORMAT(name, ".%s" SIDECAR_SUFFIX, tg_path_name(path));
    tg_path_parent(out, path);
    return tg_path_join(out, out, name, error);
}

bool tg_checksum_record(const char *path, const tg_checksum *checksum, tg_error *error) {
    char real[TG_PATH_MAX], sidecar[TG_PATH_MAX];
    tg_file_info info, after;
    tg_checksum read;
    if (!tg_path_resolve(real, path, error) || !tg_file_describe(real, &info, error))
        return false;
    if (info.kind != TG_FILE_REGULAR)
        return tg_fail(error, TG_ERROR_OTHER, "%s is not a regular file", path);
    if (!checksum && !tg_checksum_file(real, &read, error))
        return false;
    checksum = checksum ? checksum : &read;
    if (!tg_file_describe(real, &after, error))
        return false;
    if (after.size != checksum->size || after.modified_ns != info.modified_ns || after.inode != info.inode)
        return tg_fail(error, TG_ERROR_BUSY, "%s changed while its checksum was taken", path);

    uint8_t record[RECORD_SIZE];
    memcpy(record, magic, sizeof magic);
    tg_bytes_put(record + AT_SIZE, 8, checksum->size);
    tg_bytes_put(record + AT_PARITY, 8, checksum->parity);
    tg_bytes_put(record + AT_TIME, 8, (uint64_t)info.modified_ns);
    tg_bytes_put(record + AT_INODE, 8, info.inode);
    for (size_t at = 0; at < TG_CHECKSUM_BLOCKS; at++)
        tg_bytes_put(record + AT_BLOCKS + 4 * at, 4, checksum->blocks[at]);
    tg_bytes_put(record + AT_CRC, 4, libdeflate_crc32(0, record, AT_CRC));
    return tg_attribute_write(real, ATTRIBUTE, record, sizeof record) ||
           (sidecar_path(sidecar, real, error) && tg_durable_write(sidecar, record, sizeof record, error));
}

static bool is_record(const uint8_t *record) {
    return memcmp(record, magic, sizeof magic) == 0 &&
           tg_bytes_get(record + AT_CRC, 4) == libdeflate_crc32(0, record, AT_CRC);
}

static bool read_sidecar(const char *path, uint8_t *record) {
    tg_file_info info;
    size_t got;
    bool ok = tg_file_describe(path, &info, NULL) && info.kind == TG_FILE_REGULAR &&
              tg_file_read_part(path, 0, record, RECORD_SIZE, &got, NULL) && got == RECORD_SIZE;
    return ok && is_record(record);
}

static bool describes(const uint8_t *record, const tg_file_info *info) {
    return tg_bytes_get(record + AT_INODE, 8) == info->inode &&
           tg_bytes_get(record + AT_TIME, 8) == (uint64_t)info->modified_ns &&
           tg_bytes_get(record + AT_SIZE, 8) == info->size;
}

/* A renamed file leaves its sidecar under the old name. The search is cut short, since a walk repeats it for
 * every file in the folder. */
static bool find_renamed_sidecar(const char *path, const tg_file_info *info, uint8_t *record) {
    char folder[TG_PATH_MAX];
    uint8_t other[RECORD_SIZE];
    int names_left = 1024;
    bool found = false;
    tg_path_parent(folder, path);
    TG_EACH_ENTRY (entry, folder) {
        found = entry.name[0] == '.' && tg_text_ends_with(entry.name, SIDECAR_SUFFIX) &&
                read_sidecar(entry.path, other) && describes(other, info);
        if (found || !--names_left)
            break;
    }
    return found && memcpy(record, other, sizeof other);
}

bool tg_checksum_look_up(const char *path, tg_checksum *checksum, bool *written_since) {
    char real[TG_PATH_MAX], sidecar[TG_PATH_MAX];
    tg_file_info info;
    uint8_t record[RECORD_SIZE];
    if (!tg_path_resolve(real, path, NULL) || !tg_file_describe(real, &info, NULL))
        return false;
    if (!tg_attribute_read(real, ATTRIBUTE, record, sizeof record) || !is_record(record)) {
        bool found = sidecar_path(sidecar, real, NULL) && read_sidecar(sidecar, record);
        if ((!found || !describes(record, &info)) && !tg_attribute_is_supported(real))
            found |= find_renamed_sidecar(real, &info, record);
        if (!found)
            return false;
    }
    checksum->size = tg_bytes_get(record + AT_SIZE, 8);
    checksum->parity = tg_bytes_get(record + AT_PARITY, 8);
    for (size_t at = 0; at < TG_CHECKSUM_BLOCKS; at++)
        checksum->blocks[at] = (uint32_t)tg_bytes_get(record + AT_BLOCKS + 4 * at, 4);
    *written_since = tg_bytes_get(record + AT_TIME, 8) != (uint64_t)info.modified_ns;
    return true;
}
