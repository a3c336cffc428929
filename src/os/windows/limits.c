/* The C runtime's limit on open files belongs to each process, and no child inherits it. */
#include "os/limits.h"

bool tg_limits_files(int64_t *limit, int64_t *most) {
    *limit = *most = 0;
    return false;
}

bool tg_limits_set_files(int64_t limit) {
    (void)limit;
    return false;
}
