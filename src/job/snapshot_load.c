/* The snapshot that this attempt resumes from, where the supervisor still has it in memory. */
#include "job/snapshot.h"
#include "job/together.h"
#include "os/parallel.h"

static tg_shared_memory memory;
static tg_snapshot_image image;

int tg_job_snapshot_resumes(void) {
    return tg_job_channel() && tg_job_channel()->block->resume.snapshot;
}

const void *tg_job_snapshot_open(uint64_t *pickle_size) {
    if (!tg_job_snapshot_resumes())
        return NULL;
    const tg_channel_block *block = tg_job_channel()->block;
    const tg_snapshot_place *place = &block->snapshots.resume;
    uint64_t part_size = tg_snapshot_image_part_size(place->size, tg_job_ranks());
    if (!place->size || tg_job_ranks() != tg_job_resume_ranks() || block->snapshots.resume_is_gone ||
        !tg_shared_memory_open(&memory, place->name, (size_t)place->size, NULL) ||
        block->snapshots.resume_is_gone ||
        !tg_snapshot_image_open(&image, (char *)memory.data + (uint64_t)tg_job_rank() * part_size, part_size))
        return NULL;
    *pickle_size = image.header.pickle_size;
    return image.pickle;
}

const void *tg_job_snapshot_read(uint32_t index) {
    return index < image.header.count ? image.bytes + image.storages[index].offset : NULL;
}

int tg_job_snapshot_read_into(uint32_t index, void *target, uint64_t size) {
    if (index >= image.header.count || size != image.storages[index].size)
        return false;
    tg_snapshot_image_read(&image, index, target, tg_parallel_cores());
    return true;
}

void tg_job_snapshot_close(void) {
    tg_shared_memory_close(&memory);
    image = (tg_snapshot_image){0};
}
