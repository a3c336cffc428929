/* Which files in a run folder we made. With --dir the job may write there too, at any time and under names
 * like ours, so nothing in one is removed, replaced or hidden unless this module calls it ours. Its table
 * (disk/ours.c) has every name that we use. No link is followed. The in-job library links this too. */
#pragma once

#include "os/file.h"

/* The folder, in a working folder, that has the runs without --dir. Nobody else writes in those. */
#define TG_OURS_RUNS ".trainguard"
/* Whatever starts so is ours, wherever in a run folder it is. */
#define TG_OURS_PREFIX ".trainguard-"
/* A private folder of each run that the job has no reason to name. What goes in it needs no row in
 * the table. */
#define TG_OURS_WORK TG_OURS_PREFIX "work"
/* An empty file there, while the run folder is one that we made and that the job has not asked for. */
#define TG_OURS_UNSHARED TG_OURS_WORK "/unshared"
/* An empty file in a save's folder, until that has a record. */
#define TG_OURS_CLAIM TG_OURS_PREFIX "claim"
/* An empty file in a folder of ours that the job has made too, and so expects to stay. */
#define TG_OURS_SHARED ".trainguard.shared"

/* The kinds of folder that may hold files of both. */
typedef enum {
    TG_IN_NONE,
    TG_IN_RUN,
    TG_IN_NODE,
    TG_IN_NODES,
    TG_IN_ATTEMPT,
    TG_IN_ADAPTERS,
    TG_IN_INPUTS,
    TG_IN_STORE,
    TG_IN_SAVE,
    TG_IN_RANKS,
    TG_IN_HUNT,
    TG_IN_ORIGINALS,
} tg_ours_place;

typedef struct {
    const char *path; /* borrowed */
    tg_ours_place place;
    int attempts;   /* how many the run has had, where that matters */
    bool exclusive; /* it is under TG_OURS_RUNS, so all that is in a folder with one of our names is ours */
} tg_ours_folder;

/* Whether `path`, which is from the root, has TG_OURS_RUNS among its folders. */
bool tg_ours_is_exclusive(const char *path);
/* What kind of folder the entry `name` is, or TG_IN_NONE. */
tg_ours_place tg_ours_place_of(const tg_ours_folder *folder, const char *name);
/* Whether the entry `name` is ours, with all that is in it. */
bool tg_ours_is_entry(const tg_ours_folder *folder, const char *name);
/* Whether the entry `name` of a run folder is ours, or a folder that we write in. */
bool tg_ours_is_used(const char *run_folder, const char *name);
/* Whether all that is in the folder is ours. TG_OURS_SHARED counts as the job's, unless `but_for_mark`. */
bool tg_ours_is_all(const tg_ours_folder *folder, bool but_for_mark);
/* Visits, until `visit` returns false, the path of each file or tree that is ours, at any depth. A folder
 * that may hold the job's files too comes after its contents, as one that `may_be_shared`. */
bool tg_ours_visit(const tg_ours_folder *folder,
                   bool (*visit)(void *context, const char *path, bool may_be_shared), void *context);
/* Removes what is ours from the folder, which itself stays. */
bool tg_ours_remove(const tg_ours_folder *folder, tg_error *error);
/* Removes the folder too, if that leaves it empty and the job has not made it as well. */
void tg_ours_remove_with_folder(const tg_ours_folder *folder);
