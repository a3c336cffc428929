/* What the nodes of a run do exactly once: a name under nodes/ in the run folder, which the first to claim it
 * keeps for good, with a note that the others can read. It needs no lock and no append, on which network file
 * systems cannot be relied. `folder` is the run folder. All of these can block. */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define TG_NODES_FOLDER "nodes"

enum { TG_NODES_VERSION = 1 };

/* `note` is an object, which gains a version and stays the caller's. Fails with TG_ERROR_EXISTS when the name
 * is another's. */
bool tg_claim_make(const char *folder, const char *name, json_t *note, tg_error *error);
/* The note, which the caller releases. NULL, with TG_ERROR_NOT_FOUND, while nobody has that name. */
json_t *tg_claim_read(const char *folder, const char *name, tg_error *error);

/* Any file under nodes/, which holds one object with a version. The caller releases it. */
json_t *tg_claim_read_file(const char *path, tg_error *error);
/* Writes one in place, adding the version to `object`. */
bool tg_claim_write_file(const char *path, json_t *object, bool durably, tg_error *error);
