/* The one durable write: stage beside the target, flush, rename, flush the folder. Whenever the process or
 * the machine dies, the target is its old self or its new self, whole.
 *
 * The staged file has the name that the caller gave, in a hidden folder of its own, because PyTorch writes
 * a file's name into the file. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "os/file.h"

typedef struct {
    char staged[TG_PATH_MAX]; /* where to write */
    char target[TG_PATH_MAX]; /* where it lands, past any symbolic link */
    char folder[TG_PATH_MAX]; /* empty when the target is no regular file, and so is written directly */
    bool reused;              /* the folder stays for the next write */
    /* May be set after beginning: called when the target cannot be replaced, and is to be written into. */
    void (*before_overwrite)(const char *target);
} tg_durable;

/* Makes the staging folder. After success, end the write with commit or abandon. */
bool tg_durable_begin(tg_durable *write, const char *path, tg_error *error);
/* For many small new files in one folder, where making and removing a folder for each would cost more than
 * the write. Moves the write's staging folder into `home`, on the same file system, and leaves it there for
 * tg_durable_begin_again and at last for tg_durable_remove_stale. Having been made beside the target, it
 * gives each file the group and access list that it would have had there. False if it stays where it was. */
bool tg_durable_keep_folder(tg_durable *write, const char *home);
/* False unless `path` is a new file in the same folder as the one before. */
bool tg_durable_begin_again(tg_durable *write, const tg_durable *before, const char *path);
/* Cleans up, whether it succeeds or not. */
bool tg_durable_commit(tg_durable *write, tg_error *error);
/* The parts of a commit, for a caller with work to do between them: flush the staged file, put it in the
 * target's place (which cleans up), flush the target's folder. Placing alone is atomic but not durable. */
bool tg_durable_flush(const tg_durable *write, tg_error *error);
bool tg_durable_place(tg_durable *write, tg_error *error);
bool tg_durable_flush_folder(const tg_durable *write, tg_error *error);
void tg_durable_abandon(tg_durable *write);

/* All three steps, for bytes in hand. */
bool tg_durable_write(const char *path, const void *bytes, size_t size, tg_error *error);
/* Writes as tg_durable_write does, but a file that is new is private (os/owner.h). */
bool tg_durable_write_private(const char *path, const void *bytes, size_t size, tg_error *error);
/* All three steps, for the content of another file. */
bool tg_durable_copy(const char *from, const char *to, tg_error *error);
/* For an open file that has lost its name: copies it to the new private file `path`, and leaves `*file` open
 * on that, for appending. */
bool tg_durable_rescue(tg_file *file, const char *path, tg_error *error);
/* Removes what this machine's dead processes left staged in `folder`, and any other's after a day. */
void tg_durable_remove_stale(const char *folder);
