#include "os/process.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"
#include "os/linux/procfs.h"

int64_t tg_process_id(void) {
    return getpid();
}

int64_t tg_process_thread_id(void) {
    return syscall(SYS_gettid);
}

bool tg_process_identify(int64_t pid, tg_process *process) {
    tg_procfs_status status;
    /* A process whose first thread has ended shows as a zombie while its other threads run on. */
    if (!tg_procfs_read_status(pid, 0, &status) || (status.state == 'Z' && status.threads <= 1))
        return false;
    *process = (tg_process){.pid = pid, .start = status.start};
    return true;
}

int64_t tg_process_parent(int64_t pid) {
    tg_procfs_status status;
    return tg_procfs_read_status(pid, 0, &status) ? status.parent : 0;
}

uint32_t tg_process_machine_id(void) {
    char name[256] = "";
    gethostname(name, sizeof name - 1);
    return (uint32_t)tg_text_hash(TG_HASH_START, name, strlen(name));
}
