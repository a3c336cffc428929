/* A memfd, opened through the supervisor's /proc entry: /dev/shm may be tiny or full, and would keep the
 * file after a kill -9. */
#include "os/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/memfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"
#include "os/error.h"

static bool map(tg_shared_memory *memory, tg_error *error) {
    void *data = mmap(NULL, memory->size, PROT_READ | PROT_WRITE, MAP_SHARED, (int)memory->handle, 0);
    if (data == MAP_FAILED)
        return tg_os_fail(error, "cannot map shared memory");
    memory->data = data;
    return true;
}

bool tg_shared_memory_create(tg_shared_memory *memory, size_t size, tg_error *error) {
    *memory =
        (tg_shared_memory){.size = size, .handle = syscall(SYS_memfd_create, "trainguard", MFD_CLOEXEC)};
    TG_FORMAT(memory->name, "/proc/%d/fd/%d", getpid(), (int)memory->handle);
    bool ok = memory->handle >= 0 && ftruncate((int)memory->handle, (off_t)size) == 0
                  ? map(memory, error)
                  : tg_os_fail(error, "cannot make shared memory");
    if (!ok)
        tg_file_close(&memory->handle);
    return ok;
}

bool tg_shared_memory_open(tg_shared_memory *memory, const char *name, size_t size, tg_error *error) {
    *memory = (tg_shared_memory){.size = size, .handle = open(name, O_RDWR | O_CLOEXEC | O_NOCTTY)};
    struct stat status;
    if (memory->handle < 0)
        return tg_os_fail(error, "cannot open %s", name);
    bool ok = fstat((int)memory->handle, &status) == 0 && (size_t)status.st_size >= size
                  ? map(memory, error)
                  : tg_fail(error, TG_ERROR_OTHER, "%s is not our shared memory", name);
    tg_file_close(&memory->handle);
    return ok;
}

void tg_shared_memory_close(tg_shared_memory *memory) {
    if (!memory->data)
        return;
    munmap(memory->data, memory->size);
    memory->data = NULL;
    tg_file_close(&memory->handle);
}

bool tg_shared_memory_reserve(const tg_shared_memory *memory, tg_error *error) {
    return TEMP_FAILURE_RETRY(fallocate((int)memory->handle, 0, 0, (off_t)memory->size)) == 0 ||
           errno == EOPNOTSUPP || tg_os_fail(error, "cannot set shared memory aside");
}

void tg_shared_memory_keep_from_forks(const tg_shared_memory *memory) {
    madvise(memory->data, memory->size, MADV_DONTFORK);
}

void tg_shared_memory_forget(const tg_shared_memory *memory, size_t offset, size_t size) {
    madvise((char *)memory->data + offset, size, MADV_DONTNEED);
}
