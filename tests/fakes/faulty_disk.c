/* For LD_PRELOAD: counts the calls that change the disk, and fails the Nth or dies at it. faulty_disk_arm()
 * starts the count; so does FAULTY_DISK="N ERRNO" in the environment. An ERRNO of 0 kills, after half of a
 * write. With FAULTY_DISK_LOG, each call is named on stderr. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/compiler.h"

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static int left, failure;

TG_EXPORT void faulty_disk_arm(int operation, int error_number);
/* Whether the fault is yet to strike; it then never does. */
TG_EXPORT int faulty_disk_disarm(void);

void faulty_disk_arm(int operation, int error_number) {
    left = operation;
    failure = error_number;
}

int faulty_disk_disarm(void) {
    int pending = left > 0;
    left = 0;
    return pending;
}

__attribute__((constructor)) static void arm_from_environment(void) {
    char *setting = getenv("FAULTY_DISK");
    if (setting) {
        left = (int)strtol(setting, &setting, 10);
        failure = (int)strtol(setting, NULL, 10);
    }
}

static bool strikes(const char *call, const char *path) {
    if (left > 0 && getenv("FAULTY_DISK_LOG"))
        fprintf(stderr, "%s %s\n", call, path);
    if (left <= 0 || --left)
        return false;
    if (!failure)
        raise(SIGKILL);
    errno = failure;
    return true;
}

static bool strikes_file(const char *call, int file) {
    char link[64], path[4096] = "";
    struct stat status;
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return left > 0 && fstat(file, &status) == 0 && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) &&
           file > 2 && readlink(link, path, sizeof path - 1) > 0 && strikes(call, path);
}

TG_EXPORT int open64(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    int mode = flags & O_CREAT ? va_arg(arguments, int) : 0;
    va_end(arguments);
    return flags & O_CREAT && strikes("open", path) ? -1 : REAL(open64)(path, flags, mode);
}

TG_EXPORT ssize_t write(int file, const void *bytes, size_t size) {
    if (left == 1 && file > 2 && lseek(file, 0, SEEK_CUR) >= 0)
        (void)!REAL(write)(file, bytes, size / 2);
    return strikes_file("write", file) ? -1 : REAL(write)(file, bytes, size);
}

TG_EXPORT ssize_t sendfile64(int to, int from, off64_t *offset, size_t size) {
    return strikes_file("copy", to) ? -1 : REAL(sendfile64)(to, from, offset, size);
}

TG_EXPORT int fsync(int file) {
    return strikes_file("fsync", file) ? -1 : REAL(fsync)(file);
}

TG_EXPORT int mkdir(const char *path, mode_t mode) {
    return strikes("mkdir", path) ? -1 : REAL(mkdir)(path, mode);
}

TG_EXPORT int chmod(const char *path, mode_t mode) {
    return strikes("chmod", path) ? -1 : REAL(chmod)(path, mode);
}

TG_EXPORT int rename(const char *from, const char *to) {
    return strikes("rename", to) ? -1 : REAL(rename)(from, to);
}

TG_EXPORT int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    return strikes("link", to) ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

TG_EXPORT int remove(const char *path) {
    return strikes("remove", path) ? -1 : REAL(remove)(path);
}
