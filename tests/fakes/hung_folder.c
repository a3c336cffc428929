/* For LD_PRELOAD: while the working folder has a file named "hung", every write to a file under its run/
 * waits, as on a network file system whose server is away. The first to wait leaves a file named "waited". */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/compiler.h"

static void wait_for_server(int file) {
    char name[64], path[4096] = "", run[4096 + 8], here[4096];
    if (access("hung", F_OK) != 0 || !getcwd(here, sizeof here))
        return;
    snprintf(name, sizeof name, "/proc/self/fd/%d", file);
    snprintf(run, sizeof run, "%s/run/", here);
    if (readlink(name, path, sizeof path - 1) <= 0 || strncmp(path, run, strlen(run)) != 0)
        return;
    close(creat("waited", 0600));
    while (access("hung", F_OK) == 0)
        usleep(20000);
}

TG_EXPORT ssize_t write(int file, const void *bytes, size_t size) {
    wait_for_server(file);
    return ((__typeof__(&write))dlsym(RTLD_NEXT, "write"))(file, bytes, size);
}

TG_EXPORT ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset) {
    wait_for_server(file);
    return ((__typeof__(&pwrite64))dlsym(RTLD_NEXT, "pwrite64"))(file, bytes, size, offset);
}
