#include "os/stress.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/linux/keeper.h"

void tg_stress_become_expendable(void) {
    int file = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (file >= 0) {
        (void)!write(file, "1000", 4);
        close(file);
    }
    prctl(PR_SET_DUMPABLE, 0); /* unlike RLIMIT_CORE, this holds where dumps are piped to a program */
}

void *tg_stress_claim(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_HUGEPAGE); /* faulting small pages in takes longer than testing them */
    return memory;
}

void tg_stress_release(void *memory, size_t size) {
    munmap(memory, size);
}

tg_exit tg_stress_ending(int64_t code, int signal) {
    return tg_exit_from_status(W_EXITCODE((int)code, signal));
}
