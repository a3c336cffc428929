#include "restart/cleared.h"

#include <string.h>

#include "disk/durable.h"
#include "loop/recorder.h"

/* It holds the path that the run folder had. */
#define MARK TG_OURS_WORK "/cleared"

static bool is_cleared(const tg_run_folder *folder) {
    char path[TG_PATH_MAX];
    tg_file_info info;
    tg_error failure;
    return !folder->node_count && tg_path_join(path, folder->path, TG_RUN_FOLDER_JOURNAL, NULL) &&
           !tg_file_describe(path, &info, &failure) && failure.kind == TG_ERROR_NOT_FOUND;
}

void tg_cleared_look(tg_cleared_watch *watch, const tg_run_folder *folder, int attempt, int64_t step,
                     bool is_job_alive) {
    char mark[TG_PATH_MAX];
    tg_error error;
    const char *path = folder->path;
    if (!is_cleared(folder)) {
        if (step != TG_NO_STEP)
            watch->intact_in_attempt = attempt;
        return;
    }
    if (is_job_alive && !tg_ours_is_exclusive(path) && !tg_file_exists(path))
        return;
    if (!tg_recorder_put_back(&error)) {
        tg_notice_later("the run folder was removed, and cannot be made again: %s", error.text);
        return;
    }
    if (attempt && watch->intact_in_attempt != attempt && tg_path_join(mark, path, MARK, NULL))
        tg_durable_write(mark, path, strlen(path), NULL);
    tg_notice_later("%s was removed, with what we had kept in it. The journal is back", path);
}

bool tg_cleared_allows_start(const tg_run_folder *folder, tg_error *error) {
    char mark[TG_PATH_MAX], cleared[TG_PATH_MAX] = "";
    size_t size;
    return !tg_path_join(mark, folder->path, MARK, NULL) ||
           !tg_file_read_part(mark, 0, cleared, sizeof cleared - 1, &size, NULL) ||
           strcmp(cleared, folder->path) != 0 ||
           tg_fail(
               error, TG_ERROR_OTHER,
               "the job removes the run folder as it starts, so a restart would lose what it resumes from. "
               "Copy the folder elsewhere and resume the copy; next time, give a --dir that the job leaves "
               "alone");
}
