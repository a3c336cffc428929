/* The files of the machine's history, for this folder alone: a JSON object on each line, in the folder that
 * TRAINGUARD_STATE names or else in the user's state folder. Several supervisors may use them at once, and so
 * may several machines, as a cluster's share their home folders. Each line names its machine and its CPU, and
 * readers see only those of this machine with the CPU that it has now. */
#pragma once

#include "base/json.h"

typedef struct {
    const char *name;
    size_t largest; /* once it has grown past this, it is cut to the newer half */
    bool precious;  /* it is flushed, and never cut; only the last `largest` bytes are read */
} tg_host_file;

/* Returns an array of the lines, newest first, which the caller releases. `passed_over`, unless it is NULL,
 * gains those that are damaged, or this machine's but of another version or CPU. */
json_t *tg_host_file_read(const tg_host_file *file, int *passed_over);
/* Releases `fields`, which may be NULL when memory has run out. */
bool tg_host_file_add(const tg_host_file *file, json_t *fields, tg_error *error);
/* Takes this machine's lines out, whatever CPU they name. */
bool tg_host_file_forget(const tg_host_file *file, tg_error *error);

extern const tg_host_file tg_host_file_fences;
