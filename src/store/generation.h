/* From the saves in the store to generations, and to the one to resume from. Pure: the caller says where each
 * file's content is and what verifying it showed. docs/reference/resuming.md gives the main rules.
 *
 * A tg_generations owns its two arrays, and points into the saves that it was made from. */
#pragma once

#include "formats/verify.h"
#include "store/generation_name.h"
#include "store/save.h"
#include "store/store.h"

/* What verifying one file showed. */
typedef struct {
    bool done, damaged, sound, has_optimizer;
    bool doubtful; /* damaged only as far as we can guess */
    int64_t tensors;
    tg_tensor_set nan; /* those that may be in what the job trains */
    char reason[600];
} tg_file_check;

/* One file of a save. */
typedef struct tg_store_file {
    tg_save *save;
    tg_saved_file *file;
    tg_name name;
    size_t matched; /* how much of its path a --checkpoint pattern matched; 0 for none */
    tg_content content;
    tg_file_check check;
    bool fresh, first_seen; /* it was verified just now; and never before */
    bool put_off;           /* only its structure was, and a later update is to do the rest */
    bool poisoned;
    bool outlived;                    /* it has NaNs, and the job has since gone on to other work */
    bool of_rank;                     /* each of several ranks saves such a file */
    struct tg_generation *generation; /* NULL for a write that came to nothing, or was done again */
    struct tg_store_file *next;       /* in its generation */
} tg_store_file;

typedef enum {
    TG_STANDING_UNCHECKED,
    TG_STANDING_GOOD,
    /* The rest are rejected. */
    TG_STANDING_INCOMPLETE,
    TG_STANDING_LOST,
    TG_STANDING_POISONED,
    TG_STANDING_DAMAGED,
    TG_STANDING_DISOWNED,
} tg_standing;

typedef struct tg_generation {
    tg_store_file *first, *last;
    tg_standing standing;
    const tg_store_file *culprit; /* why it is rejected; if a file is missing, that file of an earlier one */
    bool torn; /* it is incomplete because `culprit` is only a part of what the ranks save together */
    const tg_store_file *checkpoint; /* the file that a resume wants */
    int tier;                        /* how fit it is to resume from; 0 for not at all */
} tg_generation;

typedef struct {
    tg_store_file *members;
    size_t member_count;
    tg_generation *all; /* oldest first */
    size_t count;
    tg_generation *chosen; /* or NULL */
} tg_generations;

/* Where the run stands. */
typedef struct {
    int32_t attempt;
    int64_t step;
    bool restores, disown_attempt, has_patterns;
    tg_store_moment back_to; /* what was saved after it is disowned too */
} tg_generation_context;

/* Lists the members. Fill in their `content` before grouping them, and the rest before judging. */
bool tg_generations_start(tg_generations *self, const tg_saves *saves);
void tg_generations_group(tg_generations *self);
/* Sets each standing, and chooses. Call it again when a check has changed. */
void tg_generations_judge(tg_generations *self, const tg_generation_context *context);
void tg_generations_free(tg_generations *self);
/* The generation that would have been chosen at that moment, of those that are left; or NULL. */
const tg_generation *tg_generations_choose_at(const tg_generations *self, tg_store_moment moment);

/* Readable, and neither damaged nor poisoned as far as it was checked. */
bool tg_store_file_is_good(const tg_store_file *member);
/* False for a file that a resume can do without, such as best.pt beside last.pt. */
bool tg_generation_needs(const tg_generation *generation, const tg_store_file *member);
/* Returns the generation's first file of that family, or NULL. */
const tg_store_file *tg_generation_find(const tg_generation *generation, uint64_t family);
/* Whether two files that were found on the disk may have been written by one save. */
bool tg_generation_close_in_time(int64_t earlier_ns, int64_t later_ns, uint64_t later_size);

/* generation_ranks.c. Before grouping, gives each rank's files a family of their own. */
void tg_generations_find_ranks(tg_generations *self);
/* After grouping, makes one generation of neighbours in which different ranks saved their files. */
void tg_generations_join_ranks(tg_generations *self);
/* A file whose fellows some rank has not finished, or NULL. `closed` if the job has gone on to
 * another step. */
const tg_store_file *tg_generation_find_torn(const tg_generations *self, const tg_generation *generation,
                                             bool closed);
/* If only some ranks saved in it, the earlier good generation which shows that no more were to come. */
const tg_generation *tg_generation_find_precedent(const tg_generations *self,
                                                  const tg_generation *generation);
/* Whether the generation's files are of use only all together. */
bool tg_generation_is_shared(const tg_generation *generation);
