/* Memory that the supervisor shares with the job's processes. They find it by name, because `subprocess`
 * closes descriptors. It starts as zeros, costs only the pages that are touched, and leaves nothing behind
 * however its users die. */
#pragma once

#include <stddef.h>

#include "os/file.h"

typedef struct {
    void *data;
    size_t size;
    tg_file handle;
    char name[64];
} tg_shared_memory;

bool tg_shared_memory_create(tg_shared_memory *memory, size_t size, tg_error *error);
/* Fails unless it is at least `size` bytes long. */
bool tg_shared_memory_open(tg_shared_memory *memory, const char *name, size_t size, tg_error *error);
/* Accepts a zeroed or closed one. */
void tg_shared_memory_close(tg_shared_memory *memory);

/* For large blocks. */

/* Has the system set all its pages aside, so that a shortage is this error and not a fault at a
 * later touch. */
bool tg_shared_memory_reserve(const tg_shared_memory *memory, tg_error *error);
/* A fork of this process will not have it mapped. */
void tg_shared_memory_keep_from_forks(const tg_shared_memory *memory);
/* Takes whole pages out of this process's resident set. Their content stays. */
void tg_shared_memory_forget(const tg_shared_memory *memory, size_t offset, size_t size);
