#include "cli/runs.h"

#include <stdlib.h>
#include <string.h>

#include "base/words.h"
#include "cli/cli.h"
#include "journal/run_folder.h"
#include "journal/run_parents.h"
#include "os/clock.h"
#include "watch/progress.h"

static bool find_in(char ***paths, const char *parent, tg_error *error) {
    tg_listing run = tg_listing_open(parent, error);
    bool ok = run.handle != NULL;
    while (ok && tg_listing_next(&run))
        if (run.path[0] && tg_file_exists_in(run.path, TG_RUN_FOLDER_JOURNAL))
            ok = tg_words_add(paths, "%s%s%s", parent, tg_text_ends_with(parent, "/") ? "" : "/", run.name) ||
                 tg_fail_no_memory(error);
    tg_listing_close(&run);
    return ok;
}

static int by_name(const void *one, const void *other) {
    return strcmp(*(char *const *)one, *(char *const *)other);
}

bool tg_runs_find(char ***paths, const char *parent, tg_error *error) {
    char usual[TG_PATH_MAX];
    if (parent && !find_in(paths, parent, error))
        return false;
    /* A .trainguard that is missing, or is another user's, has no run of ours. */
    for (tg_run_parent each = 0; !parent && each < TG_RUN_PARENT_COUNT; each++)
        if (tg_run_parents_find(usual, each) && !find_in(paths, usual, error) &&
            error->kind != TG_ERROR_NOT_FOUND && error->kind != TG_ERROR_DENIED)
            return false;
    if (*paths)
        qsort(*paths, tg_words_count(*paths), sizeof **paths, by_name);
    return true;
}

/* The journal has a running job's step only now and then; its channel has it as of this instant. */
static void read_live_progress(tg_attempt *attempt, const char *path) {
    static tg_overall_progress progress;
    tg_channel channel = {0};
    char folder[TG_PATH_MAX];
    if (!tg_path_resolve(folder, path, NULL) || !tg_channel_open(&channel, attempt->channel, NULL))
        return;
    if (channel.block->attempt == attempt->number &&
        strncmp(channel.block->run_folder, folder, TG_PATH_MAX) == 0 &&
        tg_progress_update(&progress, &channel, false)) {
        attempt->outcome.phase = progress.phase;
        attempt->outcome.last_step = progress.steps ? progress.step : attempt->outcome.last_step;
    }
    tg_channel_close(&channel);
}

bool tg_runs_read(const char *path, tg_history *history, tg_error *error) {
    tg_history_free(history);
    memset(history, 0, sizeof *history);
    if (!tg_run_folder_read(path, history, error))
        return false;
    tg_attempt *last = tg_history_last(history);
    if (last && last->outcome.ended == TG_ENDED_NOT_YET) {
        last->outcome.seconds = tg_clock_wall() - last->started;
        if (!history->settings.node_count) /* their statuses have it */
            read_live_progress(last, path);
    }
    return true;
}

int64_t tg_runs_step(const tg_history *history) {
    for (int i = history->attempt_count - 1; i >= 0; i--)
        if (history->attempts[i].outcome.last_step != TG_NO_STEP)
            return history->attempts[i].outcome.last_step;
    return TG_NO_STEP;
}

void tg_runs_mention_if_elsewhere(const char *path) {
    if (!tg_text_starts_with(path, TG_OURS_RUNS "/"))
        tg_cli_say("cannot write " TG_OURS_RUNS "/ here, so the run folder is %s (--dir names another)",
                   path);
}
