#include "job/snapshot_mappings.h"

#include <string.h>

#include "checkpoint/snapshot_buffers.h"
#include "os/parallel.h"

enum { PAGE = 4096, SHARE = 4 << 20 };

static tg_snapshot_mapping mappings[TG_SNAPSHOT_BUFFERS];

static tg_snapshot_mapping *slot_of(const tg_snapshot_place *place) {
    return &mappings[place->id % TG_SNAPSHOT_BUFFERS];
}

static void unmap(tg_snapshot_mapping *mapping) {
    if (mapping->unpin)
        mapping->unpin(mapping->memory.data);
    tg_shared_memory_close(&mapping->memory);
    *mapping = (tg_snapshot_mapping){0};
}

tg_snapshot_mapping *tg_snapshot_mappings_find(const tg_snapshot_place *place) {
    tg_snapshot_mapping *mapping = slot_of(place);
    return mapping->memory.data && mapping->id == place->id ? mapping : NULL;
}

typedef struct {
    const tg_shared_memory *memory;
    _Atomic size_t next;
} touching;

/* By reading: Linux then maps many pages at each fault, and they are writable too. */
static void touch(void *context) {
    touching *self = context;
    for (size_t start; (start = atomic_fetch_add(&self->next, SHARE)) < self->memory->size;)
        for (size_t at = start; at < start + SHARE && at < self->memory->size; at += PAGE)
            (void)((const volatile char *)self->memory->data)[at];
}

tg_snapshot_mapping *tg_snapshot_mappings_add(const tg_snapshot_place *place) {
    tg_snapshot_mapping *mapping = slot_of(place);
    unmap(mapping);
    if (!tg_shared_memory_open(&mapping->memory, place->name, (size_t)place->size, NULL))
        return NULL;
    mapping->id = place->id;
    tg_shared_memory_keep_from_forks(&mapping->memory);
    touching work = {.memory = &mapping->memory};
    tg_parallel_run(place->size > 2 * SHARE ? tg_parallel_cores() : 1, touch, &work);
    return mapping;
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
