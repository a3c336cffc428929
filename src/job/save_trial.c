/* In a trial of a hunt: keeps what the job is about to write over (checkpoint/originals.h). */
#include <stdlib.h>

#include "base/text.h"
#include "checkpoint/originals.h"
#include "job/save.h"

/* Each costs a flush, and more than these are a cache. */
enum { MOST_NEW_FILES = 1000 };

void tg_job_trial_writing(const char *path, tg_trial_write write) {
    static atomic_int new_files;
    char folder[TG_PATH_MAX], hunt[TG_PATH_MAX];
    if (!getenv(TG_HUNT_TRIAL_VARIABLE))
        return;
    tg_path_parent(hunt, tg_job_run_folder());
    tg_file_info info;
    if (write >= TG_TRIAL_WRITE_OPEN && !tg_original_is_likely(path))
        return;
    bool exists = tg_file_describe(path, &info, NULL);
    bool wanted = exists || write == TG_TRIAL_WRITE_SAVE || write == TG_TRIAL_WRITE_OPEN;
    tg_error error;
    if (!wanted || tg_save_path_within(path, hunt) || (!exists && new_files++ >= MOST_NEW_FILES) ||
        !tg_path_join(folder, hunt, TG_ORIGINALS_FOLDER, NULL) ||
        tg_originals_keep(folder, path, TG_ORIGINAL_COPY | TG_ORIGINAL_CLAIM, &error))
        return;
    char text[TG_PATH_MAX];
    TG_FORMAT(text, "could not copy %s before the job wrote to it: %s", path, error.text);
    tg_job_notice(text);
}
