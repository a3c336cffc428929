#include "os/limits.h"

#include <sys/resource.h>

bool tg_limits_files(int64_t *limit, int64_t *most) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return false;
    *limit = (int64_t)files.rlim_cur; /* Linux allows no infinite value here */
    *most = (int64_t)files.rlim_max;
    return true;
}

bool tg_limits_set_files(int64_t limit) {
    struct rlimit files;
    if (limit <= 0 || getrlimit(RLIMIT_NOFILE, &files) != 0)
        return false;
    files.rlim_cur = (rlim_t)limit;
    return setrlimit(RLIMIT_NOFILE, &files) == 0;
}
