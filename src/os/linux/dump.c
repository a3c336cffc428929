#include "os/dump.h"

bool tg_dump_is_supported(void) {
    return false;
}

bool tg_dump_write(int64_t pid, const tg_fault *fault, const char *path, tg_error *error) {
    (void)pid, (void)fault;
    return tg_fail(error, TG_ERROR_OTHER, "cannot write %s: Linux has no minidumps", path);
}

void tg_dump_release(int64_t pid) {
    (void)pid;
}
