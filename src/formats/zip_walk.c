/* PyTorch leaves the sizes in a record's header at zero, and writes the real ones in a descriptor after the
 * data. So we look for a descriptor whose size is its own distance from the start of the data. */
#include "formats/zip.h"

#include <string.h>

#include "formats/bytes.h"

/* Each lost descriptor costs a search to the end of the file. */
enum { WINDOW = 256 << 10, HEADER_MAX = TG_ZIP_LOCAL_SIZE + 2 * 65535, LOST_DESCRIPTORS_MAX = 16 };

typedef struct {
    tg_contents *contents;
    uint8_t *window;
    uint64_t start, end; /* of the window */
    int lost_descriptors;
} walk;

/* Valid until the next call. NULL when the bytes are not all there. */
static const uint8_t *view(walk *self, uint64_t offset, size_t size) {
    uint64_t total = self->contents->size;
    if (offset > total || size > total - offset)
        return NULL;
    if (offset < self->start || offset + size > self->end) {
        size_t length = (size_t)tg_bytes_least(WINDOW, total - offset);
        self->start = self->end = offset;
        if (!tg_contents_read(self->contents, offset, self->window, length))
            return NULL;
        self->end += length;
    }
    return self->window + (offset - self->start);
}

/* Moves `*offset` on to the next place that has `signature`. */
static bool seek(walk *self, uint64_t *offset, const char *signature) {
    for (const uint8_t *bytes; (bytes = view(self, *offset, 4));) {
        if (memcmp(bytes, signature, 4) == 0)
            return true;
        const uint8_t *next = memchr(bytes + 1, 'P', (size_t)(self->end - *offset - 1));
        *offset = next ? *offset + (uint64_t)(next - bytes) : self->end;
    }
    return false;
}

static bool size_by_descriptor(walk *self, tg_piece *piece, uint64_t method, uint64_t *end) {
    for (*end = piece->offset; seek(self, end, TG_ZIP_DESCRIPTOR); ++*end) {
        uint64_t packed = *end - piece->offset;
        const uint8_t *descriptor = view(self, *end, 16);
        if (!descriptor || tg_bytes_get(descriptor + 8, 4) != (uint32_t)packed)
            continue;
        piece->expected_crc = (uint32_t)tg_bytes_get(descriptor + 4, 4);
        uint64_t size = method ? tg_bytes_get(descriptor + 12, 4) : packed;
        if (!size && (descriptor = view(self, *end, 24)) && memcmp(descriptor + 16, "PK", 2) != 0)
            size = tg_bytes_get(descriptor + 16, 8);
        tg_zip_size_piece(self->contents, piece, method, size, packed);
        return true;
    }
    return false;
}

/* Adds the record whose signature is at `*offset`, and moves past it. False ends the walk. */
static bool take_record(walk *self, uint64_t *offset) {
    const uint8_t *header = view(self, *offset, TG_ZIP_LOCAL_SIZE);
    if (!header)
        return false;
    size_t name_size = (size_t)tg_bytes_get(header + 26, 2),
           extra_size = (size_t)tg_bytes_get(header + 28, 2);
    uint64_t method = tg_bytes_get(header + 8, 2), start = *offset;
    size_t size = TG_ZIP_LOCAL_SIZE + name_size + extra_size;
    *offset += 4;
    if ((method && method != TG_ZIP_DEFLATED) || !(header = view(self, start, size)) || !name_size ||
        memchr(header + TG_ZIP_LOCAL_SIZE, 0, name_size))
        return true;
    const char *name = (const char *)header + TG_ZIP_LOCAL_SIZE;
    /* A second pickle after a lost descriptor belongs to an archive held inside a tensor. */
    if (self->lost_descriptors && name_size > 9 && memcmp(name + name_size - 9, "/data.pkl", 9) == 0)
        for (size_t at = 0; at < self->contents->pieces.count; at++)
            if (strstr(self->contents->pieces.items[at].name, "/data.pkl"))
                return false;
    tg_piece found = {
        .offset = start + size, .has_crc = true, .expected_crc = (uint32_t)tg_bytes_get(header + 14, 4)};
    if (!tg_contents_add_piece(self->contents, found, name, name_size))
        return false;
    tg_piece *piece = &self->contents->pieces.items[self->contents->pieces.count - 1];
    if (!(header[6] & TG_ZIP_HAS_DESCRIPTOR)) {
        uint64_t sizes[] = {tg_bytes_get(header + 22, 4), tg_bytes_get(header + 18, 4)};
        tg_zip_widen(header + TG_ZIP_LOCAL_SIZE + name_size, extra_size, sizes, 2);
        tg_zip_size_piece(self->contents, piece, method, sizes[0], sizes[1]);
        *offset = piece->offset + (piece->fault ? 0 : sizes[1]);
        return piece->fault != TG_PIECE_CUT || ++self->lost_descriptors <= LOST_DESCRIPTORS_MAX;
    }
    if (size_by_descriptor(self, piece, method, offset))
        return true;
    piece->fault = TG_PIECE_CUT;
    *offset = piece->offset;
    return ++self->lost_descriptors <= LOST_DESCRIPTORS_MAX;
}

void tg_zip_walk(tg_contents *contents) {
    _Static_assert(WINDOW >= HEADER_MAX, "a header fits the window");
    walk self = {.contents = contents, .window = malloc(WINDOW)};
    for (uint64_t offset = 0;
         self.window && seek(&self, &offset, TG_ZIP_LOCAL) && take_record(&self, &offset);)
        continue;
    free(self.window);
}
