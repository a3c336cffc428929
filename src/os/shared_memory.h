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
