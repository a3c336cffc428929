/* The numbers are offsetof() over each version's own headers, internal ones included.
 *
 * They are for systems where `long` has 64 bits. Where it has 32, the only `long`s in play are the thread's
 * handle and native id: both are then 4 bytes, and the id lies 4 past the handle instead of 8. The handle is
 * there the system's number for the thread, in every version. */
#include "pystack/layout.h"

#include <string.h>

#include "os/memory.h"

enum { OLDEST = 9, FIRST_PUBLISHED = 13, NEWEST = 14 };

/* In the order of tg_python_field. */
static const uint16_t offsets[][TG_PY_FIELD_COUNT] = {
    /* clang-format off */
    /*          first  thread               frame                code                      ASCII */
    /* 3.9  */ { 8,      8, 176,   0,  24,   24,  32, 104,   0,  104, 112, 120,  40,   0,   48},
    /* 3.10 */ { 8,      8, 176,   0,  24,   24,  32,  96,   0,  104, 112, 120,  40,   0,   48},
    /* 3.11 */ {16,      8, 152, 160,  56,   48,  32,  56,  69,  112, 120, 136,  72, 184,   48},
    /* 3.12 */ {72,      8, 136, 144,  56,    8,   0,  56,  70,  112, 120, 136,  68, 192,   40},
    /* Later versions publish their offsets, in the _Py_DebugOffsets at the start of _PyRuntime. These rows
     * say where in it each one is. */
    /* 3.13 */ {72,    168, 192, 200, 184,  232, 240, 248, 264,  280, 288, 304, 312, 344,  560},
    /* 3.14 */ {72,    192, 216, 224, 208,  256, 264, 272, 288,  320, 328, 344, 352, 384,  640},
    /* clang-format on */
};

bool tg_python_layout_find(int64_t pid, const tg_python_root *root, tg_python_layout *layout) {
    int minor = (int)(root->version >> 16 & 0xff);
    if (root->version >> 24 != 3 || minor < OLDEST || minor > NEWEST)
        return false;
    uint64_t published[81]; /* a cookie, the version, whether it is free-threaded, then the offsets */
    if (minor >= FIRST_PUBLISHED && (!tg_memory_read(pid, root->runtime, published, sizeof published) ||
                                     memcmp(published, "xdebugpy", 8) != 0 || published[2]))
        return false;
    layout->minor = minor;
    for (int field = 0; field < TG_PY_FIELD_COUNT; field++) {
        uint16_t offset = offsets[minor - OLDEST][field];
        layout->offset[field] = minor >= FIRST_PUBLISHED ? (uint32_t)published[offset / 8] : offset;
    }
    return true;
}
