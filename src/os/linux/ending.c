#include "os/ending.h"

#include <sys/wait.h>

#include "os/linux/keeper.h"
#include "os/linux/procfs.h"

bool tg_ending_find(tg_process process, tg_exit *exit) {
    tg_procfs_status status;
    bool found = tg_procfs_read_status(process.pid, 0, &status) && status.start == process.start &&
                 status.state == 'Z' && status.threads <= 1;
    if (found)
        *exit = tg_exit_from_status(status.wait_status);
    return found;
}

tg_exit tg_ending_from_python(int64_t code) {
    return tg_exit_from_status(code < 0 ? W_EXITCODE(0, (int)-(code % 128))
                                        : W_EXITCODE((int)(code % 256), 0));
}

tg_exit tg_ending_from_fault(int64_t code) {
    return tg_ending_from_python(128 - code);
}

tg_exit tg_ending_from_kill(void) {
    return tg_ending_from_python(-SIGKILL);
}
