#include "job/together.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "job/save.h"
#include "os/owner.h"
#include "snapshot/file.h"

int tg_job_ranks(void) {
    const tg_progress *progress = tg_job_progress();
    return progress && progress->rank >= 0 && progress->rank < progress->world_size ? progress->world_size
                                                                                    : 1;
}

int tg_job_rank(void) {
    return tg_job_ranks() > 1 ? tg_job_progress()->rank : 0;
}

void tg_job_set_rank(int rank, int ranks) {
    tg_progress *progress = tg_job_progress();
    if (progress && ranks > 1) {
        progress->rank = rank;
        progress->world_size = ranks;
    }
}

int tg_job_shares_run(void) {
    return tg_job_channel() && tg_job_channel()->block->snapshots.several_machines;
}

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
    if (!tg_saves_load(&saves, tg_job_save_store(), NULL))
        return path;
    for (size_t at = 0; at < saves.count && !path[0]; at++)
        find_part(path, &saves.saves[at], &tg_job_channel()->block->resume);
    tg_saves_free(&saves);
    return path;
}

static bool find_other_count(void *context, const char *name) {
    int64_t *count = context, other = strtoll(name, NULL, 10);
    bool same = other == *count || other <= 0;
    *count = same ? *count : other;
    return same;
}

/* Each rank makes a folder named for its count, and then looks for another: the later of two that differ
 * finds the earlier's, on whichever machine. */
void tg_job_compare_first_steps(int64_t optimizer_count) {
    char name[64], folder[TG_PATH_MAX], own[TG_PATH_MAX], text[200];
    int64_t other = optimizer_count;
    TG_FORMAT(name, "first-step-%d-%lld", tg_job_attempt(), (long long)tg_job_get_step());
    if (tg_job_ranks() < 2 || optimizer_count <= 0 || !tg_job_channel()->block->compares_ranks ||
        !tg_path_join(folder, tg_job_save_store(), TG_STORE_RANKS, NULL) ||
        !tg_path_join(folder, folder, name, NULL))
        return;
    TG_FORMAT(name, "%lld", (long long)optimizer_count);
    if (!tg_path_join(own, folder, name, NULL) || !tg_owner_ensure_folder(tg_job_save_store(), NULL) ||
        !tg_owner_ensure_folder(own, NULL) || !tg_folder_list(folder, find_other_count, &other, NULL) ||
        other == optimizer_count)
        return;
    TG_FORMAT(text,
              "its ranks resumed from different steps: rank %d's optimizer from step %s, and another's from "
              "step %s",
              tg_job_rank(), tg_text_count(optimizer_count - 1).text, tg_text_count(other - 1).text);
    tg_job_resumed(TG_RESUME_FAILED, text);
}
