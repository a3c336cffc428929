#include "formats/zip.h"

#include <string.h>

#include "formats/bytes.h"

enum { DIRECTORY_MAX = 1 << 29, NAME_MAX_SIZE = 1024, COMMENT_MAX = 65535 };
enum { ENCRYPTED_OR_PATCHED = 0x2061, DOS_FOLDER = 0x10, DEFLATE_RATIO_MAX = 1032 };

typedef struct {
    uint64_t count, size, offset;
} directory;

void tg_zip_widen(const uint8_t *extra, size_t size, uint64_t *numbers, size_t count) {
    for (size_t length; size >= 4 && (length = (size_t)tg_bytes_get(extra + 2, 2)) <= size - 4;) {
        if (tg_bytes_get(extra, 2) == 1)
            for (size_t at = 0, used = 0; at < count && used + 8 <= length; at++)
                if (numbers[at] == UINT32_MAX) {
                    numbers[at] = tg_bytes_get(extra + 4 + used, 8);
                    used += 8;
                }
        extra += 4 + length;
        size -= 4 + length;
    }
}

void tg_zip_size_piece(const tg_contents *contents, tg_piece *piece, uint64_t method, uint64_t size,
                       uint64_t packed) {
    if (piece->offset > contents->size || packed > contents->size - piece->offset)
        piece->fault = TG_PIECE_CUT;
    else if (method == TG_ZIP_DEFLATED ? size / DEFLATE_RATIO_MAX >= packed + !size
                                       : !method && size != packed)
        piece->fault = TG_PIECE_WRONG_SIZE;
    else if (method && method != TG_ZIP_DEFLATED)
        piece->fault = TG_PIECE_UNREAD;
    piece->size = size;
    piece->deflated_size = method ? packed : 0;
}

static bool bad_directory(tg_contents *contents) {
    return tg_contents_note(contents, TG_VERIFY_DAMAGED, "its zip directory is damaged");
}

static bool read_end64(tg_contents *contents, const uint8_t *locator, directory *found) {
    uint8_t end[TG_ZIP_END64_SIZE];
    uint64_t offset = tg_bytes_get(locator + 8, 8);
    if (tg_bytes_get(locator + 16, 4) != 1 || offset >= contents->size ||
        contents->size - offset < sizeof end)
        return bad_directory(contents);
    if (!tg_contents_read(contents, offset, end, sizeof end))
        return false;
    *found = (directory){tg_bytes_get(end + 32, 8), tg_bytes_get(end + 40, 8), tg_bytes_get(end + 48, 8)};
    return (memcmp(end, TG_ZIP_END64, 4) == 0 && tg_bytes_get(end + 4, 8) >= sizeof end - 12 &&
            !tg_bytes_get(end + 16, 8) && tg_bytes_get(end + 24, 8) == found->count) ||
           bad_directory(contents);
}

static bool find_directory(tg_contents *contents, directory *found) {
    size_t size = (size_t)tg_bytes_least(contents->size, TG_ZIP_LOCATOR_SIZE + TG_ZIP_END_SIZE + COMMENT_MAX);
    uint8_t *tail = tg_contents_load(contents, contents->size - size, size);
    if (!tail)
        return false;
    const uint8_t *end = NULL;
    for (size_t back = TG_ZIP_END_SIZE; !end && back <= size; back++)
        if (tail[size - back] == 'P' && memcmp(tail + size - back, TG_ZIP_END, 4) == 0)
            end = tail + size - back;
    bool ok;
    if (!end) {
        ok = tg_contents_note(contents, TG_VERIFY_DAMAGED, "it is cut short, or its end is overwritten");
    } else if (end - tail >= TG_ZIP_LOCATOR_SIZE &&
               memcmp(end - TG_ZIP_LOCATOR_SIZE, TG_ZIP_LOCATOR, 4) == 0) {
        ok = read_end64(contents, end - TG_ZIP_LOCATOR_SIZE, found);
    } else {
        *found = (directory){tg_bytes_get(end + 10, 2), tg_bytes_get(end + 12, 4), tg_bytes_get(end + 16, 4)};
        ok = (!tg_bytes_get(end + 4, 4) && tg_bytes_get(end + 8, 2) == found->count) ||
             bad_directory(contents);
    }
    free(tail);
    return ok && ((found->offset <= contents->size && found->size <= contents->size - found->offset) ||
                  bad_directory(contents));
}

static bool ends_in_descriptor(tg_contents *contents, uint64_t offset, uint64_t size) {
    uint8_t signature[4];
    return offset <= contents->size - 4 && size <= contents->size - 4 - offset &&
           tg_contents_read(contents, offset + size, signature, 4) &&
           memcmp(signature, TG_ZIP_DESCRIPTOR, 4) == 0;
}

/* Where the data begins, by the record's own header; or, if that is damaged, by PyTorch's alignment, a guess
 * that the CRC will confirm. 0 when neither says. */
static uint64_t find_data(tg_contents *contents, const uint8_t *entry, uint64_t header, uint64_t packed) {
    uint8_t local[TG_ZIP_LOCAL_SIZE + NAME_MAX_SIZE];
    size_t name_size = (size_t)tg_bytes_get(entry + 28, 2);
    size_t size = TG_ZIP_LOCAL_SIZE + (size_t)tg_bytes_least(name_size, NAME_MAX_SIZE);
    if (header > contents->size - size)
        return 0;
    bool named = tg_contents_read(contents, header, local, size) && memcmp(local, TG_ZIP_LOCAL, 4) == 0 &&
                 tg_bytes_get(local + 26, 2) == name_size &&
                 memcmp(local + TG_ZIP_LOCAL_SIZE, entry + TG_ZIP_ENTRY_SIZE, size - TG_ZIP_LOCAL_SIZE) == 0;
    uint64_t extra = header + TG_ZIP_LOCAL_SIZE + name_size;
    uint64_t stated = named ? extra + tg_bytes_get(local + 28, 2) : 0;
    if (named && (!(entry[8] & TG_ZIP_HAS_DESCRIPTOR) || ends_in_descriptor(contents, stated, packed)))
        return stated;
    uint64_t guess = extra + tg_bytes_get(entry + 30, 2) + 4 + TG_ZIP_ALIGNMENT - 1;
    guess -= guess % TG_ZIP_ALIGNMENT;
    if (!ends_in_descriptor(contents, guess, packed))
        return stated;
    tg_contents_note(contents, TG_VERIFY_DAMAGED, "the zip header of %.*s is damaged", (int)name_size,
                     (const char *)entry + TG_ZIP_ENTRY_SIZE);
    return guess;
}

static bool add_entry(tg_contents *contents, const uint8_t *entry) {
    const char *name = (const char *)entry + TG_ZIP_ENTRY_SIZE;
    size_t name_size = (size_t)tg_bytes_get(entry + 28, 2);
    uint64_t method = tg_bytes_get(entry + 10, 2);
    uint64_t numbers[] = {tg_bytes_get(entry + 24, 4), tg_bytes_get(entry + 20, 4),
                          tg_bytes_get(entry + 42, 4)};
    tg_zip_widen((const uint8_t *)name + name_size, (size_t)tg_bytes_get(entry + 30, 2), numbers, 3);
    if (name_size && name[name_size - 1] == '/' && !numbers[0])
        return true;
    /* PyTorch takes a record with the DOS folder attribute for empty, and loads uninitialised memory. */
    if (entry[38] & DOS_FOLDER || tg_bytes_get(entry + 34, 2))
        tg_contents_note(contents, TG_VERIFY_DAMAGED, "the zip directory's entry for %.*s is damaged",
                         (int)name_size, name);
    tg_piece piece = {.expected_crc = (uint32_t)tg_bytes_get(entry + 16, 4), .has_crc = true};
    piece.offset = find_data(contents, entry, numbers[2], numbers[1]);
    tg_zip_size_piece(contents, &piece, method, numbers[0], numbers[1]);
    if (!piece.offset)
        piece.fault = TG_PIECE_MISPLACED;
    if (tg_bytes_get(entry + 8, 2) & ENCRYPTED_OR_PATCHED)
        piece.fault = TG_PIECE_UNREAD;
    if (piece.fault == TG_PIECE_UNREAD)
        tg_contents_note(contents, TG_VERIFY_UNCHECKED,
                         "%.*s is marked as encrypted, or as compressed in a way that PyTorch cannot read",
                         (int)name_size, name);
    return tg_contents_add_piece(contents, piece, name, name_size);
}

/* 0 when no whole entry is there. */
static size_t entry_size(const uint8_t *entry, size_t room) {
    if (room < TG_ZIP_ENTRY_SIZE || memcmp(entry, TG_ZIP_ENTRY, 4) != 0)
        return 0;
    uint64_t size = TG_ZIP_ENTRY_SIZE + tg_bytes_get(entry + 28, 2) + tg_bytes_get(entry + 30, 2) +
                    tg_bytes_get(entry + 32, 2);
    return size <= room ? (size_t)size : 0;
}

static int by_offset(const void *one, const void *other) {
    uint64_t first = ((const tg_piece *)one)->offset, second = ((const tg_piece *)other)->offset;
    return (first > second) - (first < second);
}

static void fault_overlaps(tg_contents *contents, uint64_t limit) {
    if (contents->pieces.count)
        qsort(contents->pieces.items, contents->pieces.count, sizeof(tg_piece), by_offset);
    for (size_t at = contents->pieces.count; at--;) {
        tg_piece *piece = &contents->pieces.items[at];
        if (piece->fault)
            continue;
        if (piece->offset + (piece->deflated_size ? piece->deflated_size : piece->size) > limit)
            piece->fault = TG_PIECE_MISPLACED;
        else
            limit = piece->offset;
    }
}

bool tg_zip_read(tg_contents *contents) {
    directory found = {0};
    if (!find_directory(contents, &found))
        return false;
    if (found.size > DIRECTORY_MAX)
        return tg_contents_note(contents, TG_VERIFY_UNCHECKED,
                                "its zip directory is past the limit of 512 MiB");
    uint8_t *entries = tg_contents_load(contents, found.offset, (size_t)found.size);
    if (!entries)
        return false;
    size_t end = 0, count = 0;
    for (size_t size; (size = entry_size(entries + end, (size_t)found.size - end)); end += size)
        count++;
    bool ok = (end == found.size && count == found.count) || bad_directory(contents);
    for (size_t at = 0; ok && at < end && add_entry(contents, entries + at);)
        at += entry_size(entries + at, end - at);
    free(entries);
    fault_overlaps(contents, found.offset);
    return ok;
}
