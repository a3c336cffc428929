/* Numbers are tested a 64-bit word at a time. With its sign cleared, a number is infinite when it equals the
 * exponent's mask and NaN when it is above it. Adding the right constant carries each of those cases into the
 * sign bit, and never into the next number. */
#include "formats/values.h"

#include <string.h>

enum { STRIDE = 512 };

static const struct {
    size_t width;
    uint64_t lowest;   /* bit 0 of each number in a word */
    unsigned fraction; /* bits */
} layouts[] = {
    [TG_ELEMENT_OTHER] = {1, 0, 0},
    [TG_ELEMENT_F16] = {2, UINT64_C(0x0001000100010001), 10},
    [TG_ELEMENT_BF16] = {2, UINT64_C(0x0001000100010001), 7},
    [TG_ELEMENT_F32] = {4, UINT64_C(0x0000000100000001), 23},
    [TG_ELEMENT_F64] = {8, 1, 52},
};

size_t tg_values_width(tg_element element) {
    return layouts[element].width;
}

static unsigned scan_stride(const uint8_t *bytes, uint64_t signs, uint64_t unit, uint64_t lowest) {
    uint64_t word, unusual = 0, nan = 0, infinite = 0;
    for (size_t at = 0; at < STRIDE; at += 8) {
        memcpy(&word, bytes + at, 8);
        unusual |= (word & ~signs) + unit;
    }
    if (!(unusual & signs))
        return 0;
    for (size_t at = 0; at < STRIDE; at += 8) {
        memcpy(&word, bytes + at, 8);
        uint64_t at_least = (word & ~signs) + unit, above = at_least - lowest;
        nan |= above;
        infinite |= at_least & ~above;
    }
    return (nan & signs ? TG_VALUES_NAN : 0) | (infinite & signs ? TG_VALUES_INFINITY : 0);
}

unsigned tg_values_scan(tg_element element, const uint8_t *bytes, size_t size) {
    if (element == TG_ELEMENT_OTHER)
        return 0;
    size_t width = layouts[element].width;
    uint64_t lowest = layouts[element].lowest;
    uint64_t signs = lowest << (8 * width - 1), unit = lowest << layouts[element].fraction;
    unsigned found = 0;
    for (; size >= STRIDE; bytes += STRIDE, size -= STRIDE)
        found |= scan_stride(bytes, signs, unit, lowest);
    uint8_t rest[STRIDE] = {0};
    memcpy(rest, bytes, size - size % width);
    return found | scan_stride(rest, signs, unit, lowest);
}
