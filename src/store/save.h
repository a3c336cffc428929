/* A save: one numbered folder of the store, with a record of the files that the job wrote and, where there
 * was room, a link to each or a copy of it. The job and the supervisor both add saves, without a lock: making
 * the folder claims its number, and writing the record commits it. docs/reference/formats.md has the format.
 *
 * The in-job library uses this too, so it needs neither libuv nor jansson. A tg_save owns its files and their
 * paths, and a tg_saves its saves. */
#pragma once

#include "model/outcome.h"
#include "os/file.h"

#define TG_STORE_FOLDER "generations"
#define TG_SAVE_RECORD "record"
#define TG_SAVE_SIDECAR "sidecar"
/* A folder of the store in which an attempt's ranks leave word for each other. */
#define TG_STORE_RANKS "ranks"
/* An empty file by which the supervisor lets a job that needs the room drop a save. */
#define TG_SAVE_SPARE "spare"

enum { TG_SAVE_FILES = 4096, TG_SAVE_TAIL = 4096 };

typedef enum {
    TG_SAVED_LINKED,   /* replaced by rename, so the store shares it by a hard link */
    TG_SAVED_WRITTEN,  /* whole when recorded; the store copies it, at once or later */
    TG_SAVED_PROMISED, /* opened after a save to a buffer; it counts once it has the buffer's size and tail */
    TG_SAVED_BEGUN,    /* its write failed, or never ended */
} tg_saved_kind;

typedef struct {
    char *path;     /* where the job has it; empty for a sidecar */
    char name[120]; /* in the save's folder */
    tg_saved_kind kind;
    uint64_t size;
    int64_t modified_ns;
    uint64_t mark; /* its inode; for a promise, the hash of its last TG_SAVE_TAIL bytes */
    uint64_t tail; /* that hash for a link, or 0 */
} tg_saved_file;

/* What the job found in the weights that it trains, as it made a save. */
typedef enum { TG_WEIGHTS_UNKNOWN, TG_WEIGHTS_SOUND, TG_WEIGHTS_NAN } tg_weights;

typedef struct {
    const char *store; /* borrowed */
    int64_t serial;
    int32_t attempt;
    int64_t step, time_ns, pid;
    /* Whose it is, if `ranks` is above 1. With a label it is then one of that many parts, or a snapshot with
     * a file for each, and counts only with all the others. */
    int32_t rank, ranks;
    bool early;    /* made before the attempt's first step */
    bool found;    /* by the supervisor, on the disk; its step is the one at which it was found */
    bool can_load; /* see tg_resume_point */
    bool snapshot; /* its one file is ours alone, and so has no path */
    tg_weights weights;
    char label[128];
    char *checkpoint; /* as an adapter named it, or NULL */
    tg_saved_file *files;
    size_t count;
} tg_save;

typedef struct {
    tg_save *saves; /* oldest first */
    size_t count;
} tg_saves;

/* Where a saved file's content can be read. */
typedef enum {
    TG_CONTENT_HELD,        /* in the store */
    TG_CONTENT_IN_PLACE,    /* only at the job's path */
    TG_CONTENT_GONE,        /* replaced, removed or never written before we had a copy */
    TG_CONTENT_OVERWRITTEN, /* we held a link, and something wrote into it */
} tg_content;

/* Claims the next number in `save->store`, and makes its folder. */
bool tg_save_claim(tg_save *save, tg_error *error);
/* Adds a file to the save in memory. NULL when it is full, or memory is. */
tg_saved_file *tg_save_add(tg_save *save, const char *path, tg_saved_kind kind, const tg_file_info *info);
bool tg_save_set_checkpoint(tg_save *save, const char *path);
/* Writes the record; again, to change it. */
bool tg_save_commit(const tg_save *save, bool durably, tg_error *error);
/* Removes it from the disk. */
void tg_save_drop(const tg_save *save);
void tg_save_free(tg_save *save);
/* The path of `name` in the save's folder, or of the folder itself for NULL. */
bool tg_save_path(char *out, const tg_save *save, const char *name);

/* Every committed save. One whose record is damaged, or of a later release, is left out and left alone. */
bool tg_saves_load(tg_saves *saves, const char *store, tg_error *error);
void tg_saves_free(tg_saves *saves);
/* Removes what is left of dropped saves and, when no job is `alive`, of those never committed: but for the
 * two numbers in `spared`, unless that is NULL. */
void tg_saves_remove_stale(const char *store, bool alive, const int64_t *spared);

/* Makes a path start from the root, with its folder resolved, so that every spelling of a path gives the same
 * text. */
bool tg_save_normal_path(char *out, const char *path, tg_error *error);
/* Whether `path` is `folder`, or lies in it. */
bool tg_save_path_within(const char *path, const char *folder);
/* Hashes the last TG_SAVE_TAIL bytes of a file of this size. */
bool tg_save_hash_tail(const char *path, uint64_t size, uint64_t *hash);
bool tg_saved_file_set_path(tg_saved_file *file, const char *path);
/* Whether the job's path still has what was saved. */
bool tg_saved_file_in_place(const tg_saved_file *file);
/* Puts the path to read in `out`, unless the content is gone. */
tg_content tg_saved_file_content(char *out, const tg_save *save, const tg_saved_file *file);
/* Links `source`, which has the file's content, into the store. Changes the file's kind if it can. */
bool tg_saved_file_link(const tg_save *save, tg_saved_file *file, const char *source);
/* Gives the store a copy of its own, in place of a link or of nothing. Fails with TG_ERROR_NO_SPACE unless
 * store/room.h allows it, and with TG_ERROR_BUSY if the job changed the file meanwhile. `ready` is NULL, or a
 * copy that is made already, which is moved into place if it can be. */
bool tg_saved_file_copy(const tg_save *save, const tg_saved_file *file, const char *ready, tg_error *error);
/* Gives a copy the recorded checksum of its original, if that has one. */
void tg_save_carry_checksum(const char *from, const char *to);

/* The record as text, for the caller to free; NULL without memory. */
char *tg_save_format(const tg_save *save);
/* `text` ends in NUL, and is changed. Leaves `store` and `serial` as they are. Free the save in any case. */
bool tg_save_parse(tg_save *save, char *text);
