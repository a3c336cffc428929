/* What was at a checkpoint's path before a hunt's trial wrote there: a copy of the file, or word that there
 * was none. The hunt adds those that it can find beforehand, and a hooked job those that it is about to
 * write. The hunt puts them back (hunt/guard.h). The in-job library uses this too, so it needs no libuv or
 * jansson. */
#pragma once

#include "os/file.h"

/* In the hunt's folder, beside those of its trials. */
#define TG_ORIGINALS_FOLDER "originals"
/* In a trial's job, the trial's number. */
#define TG_HUNT_TRIAL_VARIABLE "TRAINGUARD_TRIAL"

typedef struct {
    char path[TG_PATH_MAX];    /* past any symbolic link */
    char entry[TG_PATH_MAX];   /* its own folder */
    char content[TG_PATH_MAX]; /* in that */
    bool existed;
    bool linked;  /* the content is a second name of the file, which outlasts all but a write into it */
    bool claimed; /* we saw a trial write it, or the user says that trials do */
    uint64_t size;
    int64_t modified_ns;
} tg_original;

enum { TG_ORIGINAL_COPY = 1, TG_ORIGINAL_CLAIM = 2 };

/* Makes the folder if need be. A file that changes after this call is a trial's work. */
bool tg_originals_start_trial(const char *folder, tg_error *error);
bool tg_originals_is_new(const char *folder, const tg_file_info *info);
/* A job says that it will tell of all that Python writes, and the hunt asks whether one has. */
void tg_originals_watch(const char *folder);
bool tg_originals_are_watched(const char *folder);
/* Records what is at `path`, unless that is known already. Several processes may call it at once. When it
 * fails to make a copy, it may still have made a link. */
bool tg_originals_keep(const char *folder, const char *path, int flags, tg_error *error);
/* False when `name`, from a listing of the folder, is no entry. */
bool tg_originals_read(const char *folder, const char *name, tg_original *original);
bool tg_originals_know(const char *folder, const char *path);
/* Whether the file at `path` has the original's size and time. */
bool tg_original_is_at(const tg_original *original, const char *path);
/* Whether a file is named as checkpoints are. */
bool tg_original_is_likely(const char *path);
