#include "os/bell.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void tg_bell_ring(tg_bell *bell) {
    ++*bell;
    syscall(SYS_futex, bell, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void tg_bell_wait(tg_bell *bell, uint32_t rings, double seconds) {
    struct timespec limit = {.tv_sec = (time_t)seconds};
    limit.tv_nsec = (long)((seconds - (double)limit.tv_sec) * 1e9);
    syscall(SYS_futex, bell, FUTEX_WAIT, rings, &limit, NULL, 0);
}
