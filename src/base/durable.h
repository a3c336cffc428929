/* The one durable write: stage beside the target, flush, rename, flush the folder. Whenever the process or
 * the machine dies, the target is its old self or its new self, whole.
 *
 * The staged file has the name that the caller gave, in a hidden folder of its own, because PyTorch writes
 * a file's name into the file. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "os/path.h"

typedef struct {
    char staged[TG_PATH_MAX]; /* where to write */
    char target[TG_PATH_MAX]; /* where it lands, past any symbolic link */
    char folder[TG_PATH_MAX]; /* empty when the target is no regular file, and so is written directly */
} tg_durable;

/* After success, end with commit or abandon. */
bool tg_durable_begin(tg_durable *write, const char *path, tg_error *error);
/* Cleans up, whether it succeeds or not. */
bool tg_durable_commit(tg_durable *write, tg_error *error);
void tg_durable_abandon(tg_durable *write);

/* All three steps, for bytes in hand. */
bool tg_durable_write(const char *path, const void *bytes, size_t size, tg_error *error);
/* Removes what this machine's dead processes left staged in `folder`. */
void tg_durable_sweep(const char *folder);
