/* Little-endian numbers of 1 to 8 bytes, as every checkpoint format stores them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline uint64_t tg_bytes_get(const uint8_t *bytes, size_t width) {
    uint64_t value = 0;
    while (width--)
        value = value << 8 | bytes[width];
    return value;
}

/* Returns the place after the number. */
static inline uint8_t *tg_bytes_put(uint8_t *bytes, size_t width, uint64_t value) {
    for (; width--; value >>= 8)
        *bytes++ = (uint8_t)value;
    return bytes;
}

static inline uint64_t tg_bytes_least(uint64_t one, uint64_t other) {
    return one < other ? one : other;
}
