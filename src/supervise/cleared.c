#include "supervise/cleared.h"

#include <string.h>

#include "base/text.h"
#include "disk/durable.h"

/* It holds the path that the run folder had. */
#define MARK TG_OURS_WORK "/cleared"

bool tg_cleared_look(const tg_run_folder *folder) {
    char path[TG_PATH_MAX];
    tg_file_info info;
    tg_error failure;
    return !folder->node_count && tg_path_join(path, folder->path, TG_RUN_FOLDER_JOURNAL, NULL) &&
           !tg_file_describe(path, &info, &failure) && failure.kind == TG_ERROR_NOT_FOUND;
}

void tg_cleared_take(tg_run *run, bool is_cleared, bool alive) {
    char mark[TG_PATH_MAX];
    tg_file_info info;
    tg_error error;
    const char *path = run->folder->path;
    const tg_attempt *last = tg_history_last(run->history);
    if (!is_cleared) {
        if (last && last->outcome.last_step != TG_NO_STEP)
            run->intact_in_attempt = last->number;
        return;
    }
    if (alive && !tg_ours_is_exclusive(path) && !tg_file_describe(path, &info, NULL))
        return;
    if (!tg_run_folder_put_back(run->folder, &error)) {
        tg_run_notice(run, "the run folder was removed, and cannot be made again: %s", error.text);
        return;
    }
    if (last && run->intact_in_attempt != last->number && tg_path_join(mark, path, MARK, NULL))
        tg_durable_write(mark, path, strlen(path), NULL);
    tg_run_notice(run, "%s was removed, with what we had kept in it. The journal is back", path);
}

bool tg_cleared_allows_start(const tg_run *run, tg_error *error) {
    char mark[TG_PATH_MAX], cleared[TG_PATH_MAX] = "";
    size_t size;
    return !tg_path_join(mark, run->folder->path, MARK, NULL) ||
           !tg_file_read_part(mark, 0, cleared, sizeof cleared - 1, &size, NULL) ||
           strcmp(cleared, run->folder->path) != 0 ||
           tg_fail(
               error, TG_ERROR_OTHER,
               "the job removes the run folder as it starts, so a restart would lose what it resumes from. "
               "Copy the folder elsewhere and resume the copy; next time, give a --dir that the job leaves "
               "alone");
}
