#include "job/snapshot_mappings.h"

#include <string.h>

#include "job/ranks.h"
#include "snapshot/buffers.h"
#include "snapshot/image.h"

enum { PAGE = 4096 };

static tg_snapshot_mapping mappings[TG_SNAPSHOT_BUFFERS];

static tg_snapshot_mapping *slot_of(const tg_snapshot_place *place) {
    return &mappings[place->id % TG_SNAPSHOT_BUFFERS];
}

static void unmap(tg_snapshot_mapping *mapping) {
    mapping->touched = mapping->part_size;
    tg_thread_join(&mapping->toucher);
    if (mapping->unpin)
        mapping->unpin(mapping->part);
    tg_shared_memory_close(&mapping->memory);
    *mapping = (tg_snapshot_mapping){0};
}

tg_snapshot_mapping *tg_snapshot_mappings_find(const tg_snapshot_place *place) {
    tg_snapshot_mapping *mapping = slot_of(place);
    return mapping->memory.data && mapping->id == place->id ? mapping : NULL;
}

/* Touches the pages by reading them. Linux then maps many pages at each fault, and they are writable too. */
static void touch(void *context) {
    tg_snapshot_mapping *mapping = context;
    for (size_t at; (at = atomic_fetch_add(&mapping->touched, PAGE)) < mapping->part_size;)
        (void)((const volatile char *)mapping->part)[at];
}

tg_snapshot_mapping *tg_snapshot_mappings_add(const tg_snapshot_place *place) {
    tg_snapshot_mapping *mapping = slot_of(place);
    unmap(mapping);
    if (!tg_shared_memory_open(&mapping->memory, place->name, (size_t)place->size, NULL))
        return NULL;
    mapping->id = place->id;
    tg_shared_memory_keep_from_forks(&mapping->memory);
    tg_snapshot_part part = tg_snapshot_image_part(place, tg_job_rank(), tg_job_ranks());
    mapping->part_size = (size_t)part.size;
    mapping->part = (char *)mapping->memory.data + part.offset;
    tg_thread_start(&mapping->toucher, touch, mapping);
    return mapping;
}

bool tg_snapshot_mapping_is_ready(const tg_snapshot_mapping *mapping) {
    return mapping->touched >= mapping->part_size;
}

void tg_snapshot_mappings_remove(const tg_snapshot_place *place) {
    unmap(slot_of(place));
}

void tg_snapshot_mappings_clear(void) {
    for (size_t at = 0; at < TG_SNAPSHOT_BUFFERS; at++)
        unmap(&mappings[at]);
}

void tg_snapshot_mappings_disown(void) {
    memset(mappings, 0, sizeof mappings);
}
