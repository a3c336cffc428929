/* What a checkpoint's path says about it. People name their files alike, and for a job without an adapter the
 * names are all that tells last.pt from best.pt, or a later save from another rank's. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    /* Equal for the files that play one part in successive generations: step-100/model.pt and
     * step-200/model.pt, or dlib's `sync` and `sync_`. Not for rank0.pt and rank1.pt. */
    uint64_t family;
    uint64_t shape;   /* equal for paths that differ only in numbers, of whatever kind */
    int64_t rank;     /* the number after a word that people give to each rank's file, or -1 */
    bool distributed; /* a data file of torch.distributed.checkpoint's */
    bool numbered;    /* one of a series */
    bool part;        /* a rank's or a shard's */
    bool best, last;
    bool plausible; /* has a word that people give to checkpoints */
    bool in_folder; /* its folder is named as one checkpoint: step-100, checkpoint_5 */
} tg_name;

tg_name tg_name_read(const char *path);
/* Whether two paths of one shape have, in one place, the numbers of the two ranks that saved them. */
bool tg_name_tells_ranks(const char *one, int32_t rank, const char *other, int32_t other_rank);
/* Whether renaming `from` to `to` retires a file (last.pt to last.pt.bak), rather than publishing it. */
bool tg_name_is_backup(const char *from, const char *to);
/* `*` and `?`, as in a shell. */
bool tg_name_matches(const char *pattern, const char *name);
