/* In a trial of a hunt, keeps what the job is about to write over (hunt/originals.h). */
#include <stdlib.h>

#include "hunt/originals.h"
#include "job/save.h"

/* Each costs a flush, and more than these are a cache. */
enum { MOST_NEW_FILES = 1000 };

/* Returns false outside a trial. */
static bool find_folders(char *hunt, char *originals) {
    if (!getenv(TG_HUNT_TRIAL_VARIABLE) || !tg_job_progress())
        return false;
    tg_path_parent(hunt, tg_job_run_folder());
    return tg_path_join(originals, hunt, TG_ORIGINALS_FOLDER, NULL);
}

void tg_job_trial_watching(void) {
    char folder[TG_PATH_MAX], hunt[TG_PATH_MAX];
    if (find_folders(hunt, folder))
        tg_originals_watch(folder);
}

void tg_job_trial_writing(const char *path, tg_trial_write write) {
    static atomic_int new_files;
    char folder[TG_PATH_MAX], hunt[TG_PATH_MAX];
    if (!find_folders(hunt, folder))
        return;
    if (write >= TG_TRIAL_WRITE_OPEN && !tg_original_is_likely(path))
        return;
    bool exists = tg_file_exists(path);
    bool wanted = exists || write == TG_TRIAL_WRITE_SAVE || write == TG_TRIAL_WRITE_OPEN;
    tg_error error;
    if (!wanted || tg_save_path_within(path, hunt) || (!exists && new_files++ >= MOST_NEW_FILES) ||
        tg_originals_keep(folder, path, TG_ORIGINAL_COPY | TG_ORIGINAL_CLAIM, &error))
        return;
    tg_job_warn("could not copy %s before the job wrote to it: %s", path, error.text);
}
