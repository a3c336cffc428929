/* python/trainguard/_core/windows.py calls these. */
#include "job/job.h"
#include "os/file_access.h"
#include "os/stream.h"

int tg_job_file_access_take(void) {
    return tg_file_access_take();
}

void tg_job_file_access_end(void) {
    tg_file_access_end();
}

int tg_job_console_size(int descriptor, int lines) {
    tg_terminal_size size;
    if ((descriptor != TG_STANDARD_OUTPUT && descriptor != TG_STANDARD_ERROR) ||
        !tg_stream_poses_as_terminal(tg_file_standard((tg_standard)descriptor), &size))
        return 0;
    return lines ? size.lines : size.columns;
}
