/* A snapshot as it lies in a buffer: a header, a table of storages, the pickle that torch.save would have
 * made, and each storage's bytes. It never outlives its supervisor; on the disk it is a PyTorch file.
 * A tg_snapshot_image points into the buffer and owns nothing. The in-job library uses this too. */
#pragma once

#include <stddef.h>

#include "channel/snapshot_board.h"

enum { TG_SNAPSHOT_IMAGE_VERSION = 1, TG_SNAPSHOT_PART_GRAIN = 64 << 10 };

typedef struct {
    uint32_t version;
    uint32_t count; /* of storages */
    uint64_t pickle_size;
    uint64_t size; /* of all */
} tg_snapshot_header;

/* The pickle calls it by its place in the table. */
typedef struct {
    uint64_t offset, size;
    uint64_t
        element; /* a tg_element; TG_ELEMENT_OTHER unless the job trains it, since only then do NaNs count */
} tg_snapshot_storage;

/* A storage as the job has it. python/trainguard/_snapshot/pickling.py lists these. */
typedef struct {
    uint64_t address, size, element;
    uint64_t lane; /* 0 for the host's memory; the other numbers are the caller's */
} tg_snapshot_source;

typedef struct {
    uint8_t *bytes;
    tg_snapshot_header header;
    const tg_snapshot_storage *storages;
    const uint8_t *pickle;
} tg_snapshot_image;

typedef struct {
    uint64_t offset, size;
} tg_snapshot_part;

/* With several ranks a buffer is in parts, each with one rank's image. They are equal, but that rank 0's has
 * the shared bytes too. */
tg_snapshot_part tg_snapshot_image_part(const tg_snapshot_place *place, int rank, int ranks);
uint64_t tg_snapshot_image_size(const tg_snapshot_source *sources, uint32_t count, uint64_t pickle_size);
/* Writes all but the storages' bytes into `buffer`, which is that large and starts on a page. */
tg_snapshot_image tg_snapshot_image_begin(void *buffer, const tg_snapshot_source *sources, uint32_t count,
                                          const void *pickle, uint64_t pickle_size);
/* Copies the sources of lane 0, on as many of `threads` as are worth starting. */
void tg_snapshot_image_fill(const tg_snapshot_image *image, const tg_snapshot_source *sources, int threads);
/* Copies a storage back, and returns whether the target was otherwise. Equal memory is not written to, since
 * it may be read-only. */
bool tg_snapshot_image_restore(void *target, const void *source, uint64_t size, int threads);
/* False unless every part lies within `size` bytes. */
bool tg_snapshot_image_open(tg_snapshot_image *image, void *buffer, uint64_t size);
