#include "os/copy.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { POPULATE_WRITE = 23 }; /* since Linux 5.14, so older headers lack it */

void tg_copy_prepare(void *target, size_t size) {
    size_t before = (uintptr_t)target % (size_t)getpagesize();
    madvise((char *)target - before, before + size, POPULATE_WRITE);
}
