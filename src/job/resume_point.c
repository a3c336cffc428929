/* Finds this rank's part of the resume point, in the store or in the supervisor's memory. */
#include <string.h>

#include "job/ranks.h"
#include "job/snapshot.h"
#include "os/parallel.h"
#include "snapshot/file.h"
#include "store/save.h"

static tg_shared_memory memory;
static tg_snapshot_image images[2]; /* this rank's, and rank 0's */

int tg_job_resume_ranks(void) {
    const tg_channel *channel = tg_job_channel();
    return channel && channel->block->resume.ranks > 1 ? channel->block->resume.ranks : 1;
}

static bool find_part(char *out, const tg_save *save, const tg_resume_point *point) {
    char name[sizeof save->files->name] = TG_SAVE_SIDECAR;
    if (save->snapshot)
        tg_snapshot_file_name(name, sizeof name, tg_job_rank());
    if (save->attempt != point->attempt || save->step != point->step || save->snapshot != point->snapshot ||
        strcmp(save->label, point->label) != 0 ||
        (!save->snapshot && (save->rank != tg_job_rank() || save->serial < point->serial)))
        return false;
    for (size_t at = 0; at < save->count; at++)
        if (strcmp(save->files[at].name, name) == 0)
            return tg_save_path(out, save, name);
    return false;
}

const char *tg_job_resume_part(void) {
    static char path[TG_PATH_MAX];
    if (tg_job_resume_ranks() == 1)
        return tg_job_channel() && tg_job_channel()->block->resume.snapshot ? tg_job_resume_checkpoint()
                                                                            : tg_job_resume_sidecar();
    tg_saves saves;
    path[0] = '\0';
    if (!tg_saves_load(&saves, tg_job_store(), NULL))
        return path;
    for (size_t at = 0; at < saves.count && !path[0]; at++)
        find_part(path, &saves.saves[at], &tg_job_channel()->block->resume);
    tg_saves_free(&saves);
    return path;
}

int tg_job_snapshot_resumes(void) {
    return tg_job_channel() && tg_job_channel()->block->resume.snapshot;
}

const void *tg_job_snapshot_open(int of_first, uint64_t *pickle_size) {
    if (!tg_job_snapshot_resumes())
        return NULL;
    const tg_channel_block *block = tg_job_channel()->block;
    const tg_snapshot_place *place = &block->snapshots.resume;
    tg_snapshot_part part = tg_snapshot_image_part(place, of_first ? 0 : tg_job_rank(), tg_job_ranks());
    tg_snapshot_image *image = &images[of_first != 0];
    if (!of_first &&
        (!place->size || tg_job_ranks() != tg_job_resume_ranks() || block->snapshots.resume_is_gone ||
         !tg_shared_memory_open(&memory, place->name, (size_t)place->size, NULL) ||
         block->snapshots.resume_is_gone))
        return NULL;
    if (!memory.data || !tg_snapshot_image_open(image, (char *)memory.data + part.offset, part.size))
        return NULL;
    *pickle_size = image->header.pickle_size;
    return image->pickle;
}

const void *tg_job_snapshot_read(int of_first, uint32_t index, uint64_t size) {
    const tg_snapshot_image *image = &images[of_first != 0];
    bool exists = index < image->header.count && size == image->storages[index].size;
    return exists ? image->bytes + image->storages[index].offset : NULL;
}

int tg_job_snapshot_restore(void *target, const void *source, uint64_t size) {
    return tg_snapshot_image_restore(target, source, size, tg_parallel_cores());
}

void tg_job_snapshot_close(void) {
    tg_shared_memory_close(&memory);
    memset(images, 0, sizeof images);
}
