/* A copy that goes around the processor's caches, where it has the instructions for that. memcpy does so only
 * for one very large block, and a snapshot is many middling ones that this process will not read again. */
#pragma once

#include <stddef.h>

/* `to` is a multiple of 64. Other threads see the bytes after this thread's tg_copy_settle. */
void tg_copy_uncached(void *to, const void *from, size_t size);
void tg_copy_settle(void);
