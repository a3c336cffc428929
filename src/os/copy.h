/* Copies of whole training states, where memcpy leaves speed unused. */
#pragma once

#include <stddef.h>

/* Writes past the caches, where the processor can. The C library does that only for one block larger than
 * they are, and a state comes as many small ones. Other threads see the bytes once this returns. */
void tg_copy_past_caches(void *target, const void *source, size_t size);
/* Gives newly allocated memory its pages in one call, which is quicker than a fault for each. Only a hint. */
void tg_copy_prepare(void *target, size_t size);
