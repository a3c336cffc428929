#include "os/copy.h"

/* PrefetchVirtualMemory reads pages in, but does not make new ones. */
void tg_copy_prepare(void *target, size_t size) {
    (void)target, (void)size;
}
