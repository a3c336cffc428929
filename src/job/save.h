/* The job's side of saving, for python/trainguard/_saves/saves.py. Any thread may call these. Paths are as
 * the job gave them. A failure of the store is a notice, never an error: only the job's own file can fail a
 * save. */
#pragma once

#include "job/ranks.h"
#include "store/room.h"
#include "store/save.h"

/* These flags are what the Python layer knows of a save. */
enum {
    TG_SAVE_TRACKED = 1,        /* it is a generation, or part of the one at this step */
    TG_SAVE_IMPORTANT = 2,      /* never treat it as one of a flood of cache files */
    TG_SAVE_CAN_LOAD = 4,       /* see tg_resume_point */
    TG_SAVE_CHECKSUM = 8,       /* its format has none, so record one */
    TG_SAVE_OPEN_FILE = 16,     /* the job has opened it, so it cannot be staged */
    TG_SAVE_SOUND_WEIGHTS = 32, /* the weights that the job trains have no NaN */
    TG_SAVE_NAN_WEIGHTS = 64,   /* they have one */
    TG_SAVE_REPEATABLE = 128,   /* after a full disk, the caller tries again or reports the failure */
};

/* A tg_job_save is one file that is being saved. The caller provides tg_job_save_size() bytes of zeros, so
 * that an interrupt between two calls leaks nothing. After begin, call commit if the job's write worked, and
 * end in any case. */
typedef struct tg_job_save tg_job_save;
TG_EXPORT size_t tg_job_save_size(void);
/* Returns the path to write to in place of `path`, or NULL to write to `path` itself, unless the disk was
 * full. */
TG_EXPORT const char *tg_job_save_begin(tg_job_save *save, const char *path, int flags);
/* Gives a save in the background the step whose state it holds. Call it before begin. */
TG_EXPORT void tg_job_save_date(tg_job_save *save, int64_t step);
/* Says before begin about how large the file will be, so that it is written in place if it fits only there.
 * `refused_at` is 0, or what tg_job_save_refused_at said of the try before. */
TG_EXPORT void tg_job_save_expect(tg_job_save *save, uint64_t size, uint64_t refused_at);
/* Returns how much a full disk had taken, if it had reported room for all, as under a quota, or else 0. */
TG_EXPORT uint64_t tg_job_save_refused_at(const tg_job_save *save);
/* Returns whether the save is one of a flood, which is atomic but neither flushed nor kept. */
TG_EXPORT int tg_job_save_is_bulk(const tg_job_save *save);
/* Returns NULL, or why the file could not be flushed or put in place. */
TG_EXPORT const char *tg_job_save_commit(tg_job_save *save);
/* `failure` is the job's exception, or NULL. `disk_full` if that says so itself. */
TG_EXPORT void tg_job_save_end(tg_job_save *save, const char *failure, int disk_full);
TG_EXPORT void tg_job_save_report_failure(tg_job_save *save);
TG_EXPORT int tg_job_save_disk_was_full(const tg_job_save *save);
/* Has the disk write a staged file while it grows. It needs its own thread, and returns when the file has
 * gone. */
TG_EXPORT void tg_job_save_write_back(const char *staged);

/* Returns whether a save to `path` may fit only in place, so that its size matters. `refused` says that the
 * save has met a full disk. */
TG_EXPORT int tg_job_room_wants_size(const char *path, int refused);
/* Gives up our copies once a save to `path` has met a full disk. Returns whether there were any. */
TG_EXPORT int tg_job_room_give_all(const char *path);
/* Answers as tg_room_allows does. A refusal comes with the notice for that tg_holding. */
TG_EXPORT int tg_job_room_allows(uint64_t size, int holding);

/* Has us look out for the file that the job writes a buffer to. `tail` is its last TG_SAVE_TAIL bytes. */
TG_EXPORT void tg_job_save_buffer(uint64_t size, const char *tail, int flags);

/* These make an adapter's generation. Open returns NULL if the store cannot take one; close it in any other
 * case. With `every_rank`, it counts only once each has committed its own, which may be just a sidecar. */
TG_EXPORT tg_save *tg_job_generation_open(const char *label, int every_rank);
TG_EXPORT const char *tg_job_generation_sidecar(const tg_save *save, char *out);
/* Adds a file, or all in a folder. The first one `named` is the checkpoint. */
TG_EXPORT int tg_job_generation_add(tg_save *save, const char *path, int named);
TG_EXPORT int tg_job_generation_commit(tg_save *save, int flags);
TG_EXPORT void tg_job_generation_close(tg_save *save, int committed);

/* The rest are for the other job/save*.c files. Their paths are normal (tg_save_normal_path). */

/* Returns a save at this process's step, with no files and no number yet. */
tg_save tg_job_save_describe(int flags);
/* Returns false for a save that is one of a flood of cache files. */
bool tg_job_save_admit(const char *path, int flags);
/* Commits a save of one file, whose content is at `source`; NULL when there is none yet. Frees its memory,
 * and leaves it without a number if it fails. The store may take `copy`, if that is not NULL. */
bool tg_job_save_record(tg_save *save, const char *path, const char *source, const char *copy);
/* This file replaces another by rename, so the store may link it. */
void tg_job_save_note_staged(const tg_file_info *info);
void tg_job_save_complain(const tg_error *error);
/* Has our copies give way until so many bytes are free in `folder`. Returns whether any did. */
bool tg_job_room_make(const char *folder, uint64_t wanted);
typedef enum { TG_FIT_UNKNOWN, TG_FIT_BESIDE, TG_FIT_IN_PLACE, TG_FIT_NOWHERE } tg_fit;
/* Returns where `size` bytes fit that are to replace the file `old`, once our copies have given way. */
tg_fit tg_job_room_fit(const char *path, const tg_file_info *old, uint64_t size, uint64_t room_at_most);

/* These keep and look up the paths of this process's latest saves. */
void tg_job_save_remember(const char *path);
bool tg_job_save_recalls(const char *path);
/* The job is about to replace `path`, or to write into it: the store must not depend on it any more. */
void tg_job_save_protect(const char *path, bool in_place);
/* Protects a file that cannot be replaced. Our link to it cannot be either, so the copy takes a new name. */
void tg_job_save_move_out(const char *path);
/* The job is about to open a file for writing, or to rename or copy one. These take any path. */
void tg_job_save_opening(const char *path, bool anew);
void tg_job_save_renaming(const char *from, const char *to);
void tg_job_save_copying(const char *from, const char *to);

typedef enum {
    TG_TRIAL_WRITE_SAVE,
    TG_TRIAL_WRITE_CACHE,   /* one of a flood of saves */
    TG_TRIAL_WRITE_OPEN,    /* of a file that may be no checkpoint */
    TG_TRIAL_WRITE_REPLACE, /* the same, by a rename, as a download ends too */
} tg_trial_write;

/* In a trial of a hunt, says that we hear of the files that Python writes. */
void tg_job_trial_watching(void);
/* In a trial of a hunt, keeps what is at this normal path before the job writes there. */
void tg_job_trial_writing(const char *path, tg_trial_write write);
