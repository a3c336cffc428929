#include "snapshot/image.h"

#include <string.h>

#include "formats/bytes.h"
#include "formats/values.h"
#include "os/copy.h"
#include "os/parallel.h"

enum { ALIGNMENT = 64, SHARE = 1 << 20, BYTES_PER_THREAD = 2 << 20, FRESH_SHARE = 256 << 10 };

static uint64_t aligned(uint64_t offset) {
    return (offset + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static uint64_t pickle_offset(uint32_t count) {
    return sizeof(tg_snapshot_header) + (uint64_t)count * sizeof(tg_snapshot_storage);
}

static uint64_t whole_grains(uint64_t size) {
    return size / TG_SNAPSHOT_PART_GRAIN * TG_SNAPSHOT_PART_GRAIN;
}

tg_snapshot_part tg_snapshot_image_part(const tg_snapshot_place *place, int rank, int ranks) {
    if (ranks < 2)
        return (tg_snapshot_part){0, place->size};
    uint64_t shared = whole_grains(tg_bytes_least(place->shared, place->size));
    uint64_t each = whole_grains((place->size - shared) / (uint64_t)ranks);
    return rank ? (tg_snapshot_part){shared + (uint64_t)rank * each, each}
                : (tg_snapshot_part){0, shared + each};
}

uint64_t tg_snapshot_image_size(const tg_snapshot_source *sources, uint32_t count, uint64_t pickle_size) {
    uint64_t size = aligned(pickle_offset(count) + pickle_size);
    for (uint32_t at = 0; at < count; at++)
        size += aligned(sources[at].size);
    return size;
}

tg_snapshot_image tg_snapshot_image_begin(void *buffer, const tg_snapshot_source *sources, uint32_t count,
                                          const void *pickle, uint64_t pickle_size) {
    tg_snapshot_header *header = buffer;
    tg_snapshot_storage *storages = (tg_snapshot_storage *)(header + 1);
    uint64_t offset = aligned(pickle_offset(count) + pickle_size);
    for (uint32_t at = 0; at < count; offset += aligned(sources[at++].size))
        storages[at] = (tg_snapshot_storage){offset, sources[at].size, sources[at].element};
    *header = (tg_snapshot_header){
        .version = TG_SNAPSHOT_IMAGE_VERSION, .count = count, .pickle_size = pickle_size, .size = offset};
    return (tg_snapshot_image){buffer, *header, storages,
                               memcpy(storages + count, pickle, (size_t)pickle_size)};
}

typedef struct {
    const tg_snapshot_image *image;
    const tg_snapshot_source *sources;
    _Atomic uint64_t next;
} filling;

/* Threads take equal stretches of the image, so it matters little how large the storages are. */
static void fill_shares(void *context) {
    filling *self = context;
    const tg_snapshot_image *image = self->image;
    uint32_t first = 0, count = image->header.count;
    for (uint64_t start; (start = atomic_fetch_add(&self->next, SHARE)) < image->header.size;) {
        while (first < count && image->storages[first].offset + image->storages[first].size <= start)
            first++;
        for (uint32_t at = first; at < count && image->storages[at].offset < start + SHARE; at++) {
            const tg_snapshot_storage *storage = &image->storages[at];
            uint64_t from = storage->offset > start ? storage->offset : start;
            uint64_t to = tg_bytes_least(storage->offset + storage->size, start + SHARE);
            if (!self->sources[at].lane && from < to)
                tg_copy_past_caches(image->bytes + from,
                                    (const char *)(uintptr_t)self->sources[at].address +
                                        (from - storage->offset),
                                    (size_t)(to - from));
        }
    }
}

void tg_snapshot_image_fill(const tg_snapshot_image *image, const tg_snapshot_source *sources, int threads) {
    uint64_t size = 0;
    for (uint32_t at = 0; at < image->header.count; at++)
        size += sources[at].lane ? 0 : sources[at].size;
    filling self = {.image = image, .sources = sources};
    tg_parallel_run((int)tg_bytes_least((uint64_t)threads, size / BYTES_PER_THREAD), fill_shares, &self);
}

typedef struct {
    char *target;
    const char *source;
    uint64_t size;
    _Atomic uint64_t next;
    atomic_bool differed;
} restoring;

/* In new memory page faults take most of the time, and a share stays in the cache from them until the copy.
 */
static void restore_shares(void *context) {
    restoring *self = context;
    for (uint64_t start; (start = atomic_fetch_add(&self->next, FRESH_SHARE)) < self->size;) {
        size_t size = (size_t)tg_bytes_least(FRESH_SHARE, self->size - start);
        if (memcmp(self->target + start, self->source + start, size) == 0)
            continue;
        self->differed = true;
        tg_copy_prepare(self->target + start, size);
        memcpy(self->target + start, self->source + start, size);
    }
}

bool tg_snapshot_image_restore(void *target, const void *source, uint64_t size, int threads) {
    restoring self = {.target = target, .source = source, .size = size};
    tg_parallel_run((int)tg_bytes_least((uint64_t)threads, size / FRESH_SHARE / 2), restore_shares, &self);
    return self.differed;
}

bool tg_snapshot_image_open(tg_snapshot_image *image, void *buffer, uint64_t size) {
    if (size < sizeof image->header)
        return false;
    *image = (tg_snapshot_image){.bytes = buffer, .header = *(const tg_snapshot_header *)buffer};
    const tg_snapshot_header *header = &image->header;
    uint64_t end = pickle_offset(header->count);
    if (header->version != TG_SNAPSHOT_IMAGE_VERSION || header->size > size || end > header->size ||
        header->pickle_size > header->size - end)
        return false;
    image->storages = (const tg_snapshot_storage *)(image->bytes + sizeof *header);
    image->pickle = image->bytes + end;
    for (uint32_t at = 0; at < header->count; at++) {
        const tg_snapshot_storage *storage = &image->storages[at];
        if (storage->offset > header->size || storage->size > header->size - storage->offset ||
            storage->element > TG_ELEMENT_F64)
            return false;
    }
    return true;
}
