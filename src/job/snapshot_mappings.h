/* The supervisor's buffers as this process has them mapped. Mapping one, and pinning it for a GPU, costs more
 * than several copies, so both stay mapped from capture to capture. */
#pragma once

#include "channel/snapshot_board.h"
#include "os/parallel.h"
#include "os/shared_memory.h"

typedef struct {
    tg_shared_memory memory;
    uint64_t id;
    char *part; /* this rank's; all of it for a job without ranks */
    size_t part_size;
    void (*unpin)(void *buffer); /* or NULL */
    bool is_checked;             /* a GPU's copies into it have been compared with PyTorch's */
    tg_thread toucher;
    _Atomic size_t touched; /* bytes of the part that have their pages */
} tg_snapshot_mapping;

/* Returns NULL unless the place is mapped. */
tg_snapshot_mapping *tg_snapshot_mappings_find(const tg_snapshot_place *place);
/* Maps a buffer, in place of one that the supervisor has given up. Returns NULL on failure. A thread then
 * touches its pages, and until that is done a copy into it is several times as slow. */
tg_snapshot_mapping *tg_snapshot_mappings_add(const tg_snapshot_place *place);
bool tg_snapshot_mapping_is_ready(const tg_snapshot_mapping *mapping);
/* Either accepts what is not mapped. */
void tg_snapshot_mappings_remove(const tg_snapshot_place *place);
void tg_snapshot_mappings_clear(void);
/* Forgets the mappings in a forked child, which has none of them. */
void tg_snapshot_mappings_disown(void);
