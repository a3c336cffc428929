/* For LD_PRELOAD: while the working folder has a file named "stall", the writing of a snapshot's file stops
 * once that has some content. The writer leaves its number as the name of a file, "PID.stalled". */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/compiler.h"

TG_EXPORT ssize_t write(int file, const void *bytes, size_t size) {
    char name[64], path[4096] = "";
    snprintf(name, sizeof name, "/proc/self/fd/%d", file);
    if (readlink(name, path, sizeof path - 1) > 0 && strstr(path, "/snapshot.pt") &&
        lseek(file, 0, SEEK_CUR) > 0 && access("stall", F_OK) == 0) {
        snprintf(name, sizeof name, "%d.stalled", getpid());
        close(creat(name, 0600));
        while (access("stall", F_OK) == 0)
            usleep(10000);
    }
    return ((__typeof__(&write))dlsym(RTLD_NEXT, "write"))(file, bytes, size);
}
