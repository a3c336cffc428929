#include "formats/scan.h"

#include <libdeflate.h>
#include <uv.h>

#include "formats/bytes.h"
#include "formats/crc.h"

/* A chunk stays in a core's cache from the read to the last pass over it. A thread takes a span of chunks at
 * a time, so that the disk sees long sequential reads. A chunk's last number may run into the overhang. */
enum { CHUNK = 256 << 10, SPAN = 8 << 20, OVERHANG = 8, PAGE = 4096, THREADS_MAX = 64 };

typedef struct {
    tg_contents *contents;
    const tg_verify_options *options;
    tg_piece **pieces; /* by offset */
    size_t count;
    uint64_t span;
    uv_mutex_t lock; /* over all that follows, and the pieces' findings */
    tg_checksum *checksum;
    uint64_t next;
    uint64_t end; /* where the file ran out, if it shrank */
    bool failed;
} scanner;

typedef struct {
    uint8_t *bytes; /* NULL when the read failed */
    uint64_t start, end;
} chunk;

/* What the chunk adds to the CRC of the bytes from `start` to `end`. */
static uint32_t crc_share(const chunk *part, uint64_t start, uint64_t end) {
    uint64_t from = start > part->start ? start : part->start, to = tg_bytes_least(end, part->end);
    return tg_crc_shift(libdeflate_crc32(0, part->bytes + (from - part->start), (size_t)(to - from)),
                        end - to);
}

/* A number belongs to the chunk that holds its first byte. */
static unsigned scan_share(const chunk *part, const tg_piece *piece) {
    uint64_t width = tg_values_width(piece->element);
    uint64_t from = part->start > piece->offset ? part->start - piece->offset : 0;
    uint64_t to = tg_bytes_least(piece->size, part->end - piece->offset + width - 1);
    from += (width - from % width) % width;
    if (from >= to)
        return 0;
    return tg_values_scan(piece->element, part->bytes + (piece->offset + from - part->start),
                          (size_t)(to - from));
}

static void scan_pieces(scanner *self, const chunk *part) {
    size_t low = 0;
    for (size_t high = self->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (self->pieces[middle]->offset + self->pieces[middle]->size <= part->start)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < self->count && self->pieces[low]->offset < part->end; low++) {
        tg_piece *piece = self->pieces[low];
        uint32_t crc =
            part->bytes && piece->has_crc ? crc_share(part, piece->offset, piece->offset + piece->size) : 0;
        unsigned values = part->bytes ? scan_share(part, piece) : 0;
        uv_mutex_lock(&self->lock);
        piece->crc ^= crc;
        piece->values |= values;
        if (!part->bytes)
            piece->fault = TG_PIECE_UNREAD;
        uv_mutex_unlock(&self->lock);
    }
}

static void scan_checksum(scanner *self, const chunk *part) {
    uint64_t size = self->contents->size, block = tg_checksum_block_size(size);
    uint64_t parity = tg_checksum_parity(part->bytes, (size_t)(part->end - part->start), part->start);
    for (uint64_t at = part->start / block; at * block < part->end; at++, parity = 0) {
        uint32_t crc = crc_share(part, at * block, tg_bytes_least((at + 1) * block, size));
        uv_mutex_lock(&self->lock);
        self->checksum->blocks[at] ^= crc;
        self->checksum->parity ^= parity;
        uv_mutex_unlock(&self->lock);
    }
}

static void scan_chunk(scanner *self, uint8_t *buffer, uint64_t start) {
    tg_contents *contents = self->contents;
    chunk part = {buffer, start, tg_bytes_least(start + CHUNK, contents->size)};
    size_t size = (size_t)tg_bytes_least(CHUNK + OVERHANG, contents->size - start), got = 0;
    tg_error error = {.text = "it shrank while it was read"};
    bool read = tg_file_read_at(contents->file, contents->base + start, buffer, size, &got, &error);
    if (!read || got < size) {
        part.bytes = NULL;
        uv_mutex_lock(&self->lock);
        self->failed = true;
        self->end = read ? tg_bytes_least(self->end, start) : self->end;
        tg_contents_note(contents, TG_VERIFY_UNCHECKED, "%s", error.text);
        uv_mutex_unlock(&self->lock);
    }
    scan_pieces(self, &part);
    if (part.bytes && self->checksum)
        scan_checksum(self, &part);
}

/* False if it had no memory to work in, and so left its share to the others. */
static bool work(scanner *self, bool reports) {
    uint64_t size = self->contents->size;
    uint8_t *memory = malloc(CHUNK + OVERHANG + PAGE);
    if (!memory)
        return false;
    /* On AMD processors the kernel's copy is four times slower unless both sides are aligned alike. */
    uint8_t *buffer = memory + (self->contents->base - (uintptr_t)memory) % PAGE;
    for (;;) {
        uv_mutex_lock(&self->lock);
        uint64_t start = self->next < self->end ? self->next : size;
        self->next += self->span;
        uv_mutex_unlock(&self->lock);
        if (start >= size)
            break;
        if (reports && self->options->progress)
            self->options->progress(self->options->context, self->contents->path, start, size);
        for (uint64_t at = start; at < start + self->span && at < size; at += CHUNK)
            scan_chunk(self, buffer, at);
    }
    free(memory);
    return true;
}

static void help(void *self) {
    work(self, false);
}

static bool run(scanner *self) {
    if (uv_mutex_init(&self->lock) != 0)
        return false;
    uint64_t wanted = tg_bytes_least(self->contents->size / self->span + 1, THREADS_MAX);
    if (wanted > 1)
        wanted = tg_bytes_least(wanted, self->options->threads > 0 ? (unsigned)self->options->threads
                                                                   : uv_available_parallelism());
    uv_thread_t helpers[THREADS_MAX];
    size_t started = 0;
    while (started + 1 < wanted && uv_thread_create(&helpers[started], help, self) == 0)
        started++;
    bool ok = work(self, true);
    while (started)
        uv_thread_join(&helpers[--started]);
    uv_mutex_destroy(&self->lock);
    return ok;
}

static int by_offset(const void *one, const void *other) {
    uint64_t first = (*(tg_piece *const *)one)->offset, second = (*(tg_piece *const *)other)->offset;
    return (first > second) - (first < second);
}

bool tg_scan_data(tg_contents *contents, const tg_verify_options *options, tg_checksum *checksum) {
    scanner self = {.contents = contents, .options = options, .checksum = checksum, .end = contents->size};
    self.span = contents->size < 8 * (uint64_t)SPAN ? SPAN / 8 : SPAN;
    if (checksum)
        *checksum = (tg_checksum){.size = contents->size};
    self.pieces = calloc(contents->pieces.count + 1, sizeof(tg_piece *));
    for (size_t at = 0; self.pieces && at < contents->pieces.count; at++)
        if (!contents->pieces.items[at].fault && !contents->pieces.items[at].deflated_size &&
            contents->pieces.items[at].size)
            self.pieces[self.count++] = &contents->pieces.items[at];
    if (self.pieces)
        qsort(self.pieces, self.count, sizeof(tg_piece *), by_offset);
    bool ran = self.pieces && ((!self.count && !checksum) || run(&self));
    free(self.pieces);

    for (size_t at = 0; at < contents->pieces.count; at++) {
        tg_piece *piece = &contents->pieces.items[at];
        if (piece->deflated_size) {
            uint8_t *bytes = tg_contents_load_piece(contents, piece);
            if (bytes)
                piece->values = tg_values_scan(piece->element, bytes, (size_t)piece->size);
            free(bytes);
        } else if (!piece->fault && (!ran || piece->offset + piece->size > self.end)) {
            piece->fault = TG_PIECE_UNREAD;
        } else if (!piece->fault && piece->has_crc && piece->crc != piece->expected_crc) {
            piece->fault = TG_PIECE_WRONG_CRC;
        }
    }
    return ran ? !self.failed
               : tg_contents_note(contents, TG_VERIFY_UNCHECKED, "there is not enough memory to read it");
}
