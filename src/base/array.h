/* An array that grows. All zeros is empty; the owner frees `items`. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>

#define TG_ARRAY(type)                                                                                       \
    struct {                                                                                                 \
        type *items;                                                                                         \
        size_t count, capacity;                                                                              \
    }

/* False when memory runs out. May move the items. */
#define TG_ARRAY_ADD(array, item)                                                                            \
    ((array).items = tg_array_grow((array).items, (array).count, &(array).capacity, sizeof(*(array).items)), \
     (array).count < (array).capacity && ((array).items[(array).count++] = (item), true))

static inline void *tg_array_grow(void *items, size_t count, size_t *capacity, size_t item_size) {
    if (count < *capacity)
        return items;
    void *larger = realloc(items, (count * 2 + 16) * item_size);
    if (!larger)
        return items;
    *capacity = count * 2 + 16;
    return larger;
}
