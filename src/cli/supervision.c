#include "cli/supervision.h"

#include <stdlib.h>
#include <string.h>

#include "base/words.h"
#include "cli/notify.h"
#include "launcher/options.h"
#include "report/run.h"
#include "slurm/scontrol.h"
#include "supervise/stop.h"
#include "supervise/supervise.h"

bool tg_supervision_lists_remedy(const char *const *words, const char *word) {
    size_t length = strcspn(word, "=");
    for (; *words; words++)
        if (strcspn(*words, "=") == length && strncmp(*words, word, length) == 0)
            return true;
    return false;
}

/* Adds `given` to a stored list, less what it names again or `opposed` names. */
static bool merge_remedies(char ***list, const char *const *given, const char *const *opposed,
                           tg_error *error) {
    char **merged = NULL;
    bool ok = true;
    for (char **word = *list; ok && word && *word; word++)
        ok = tg_supervision_lists_remedy(given, *word) || tg_supervision_lists_remedy(opposed, *word) ||
             tg_words_add(&merged, "%s", *word);
    for (; ok && *given; given++)
        ok = tg_words_add(&merged, "%s", *given);
    tg_words_free(list);
    *list = merged;
    return ok || tg_fail_no_memory(error);
}

int tg_supervision_parse(const tg_command *command, char **arguments) {
    int operands = tg_cli_parse(command, arguments);
    tg_error error;
    if (!tg_supervision_check(&error))
        tg_cli_usage_error(command, "%s", error.text);
    return operands;
}

/* Where two sources disagree about a remedy, the stronger is right. */
static bool accept_setting(tg_error *error) {
    const tg_option *with = tg_sources_option("--with-remedy"),
                    *without = tg_sources_option("--without-remedy");
    int lead = (int)tg_sources_of(with, NULL) - (int)tg_sources_of(without, NULL), kept = 0;
    const char **stronger = lead > 0 ? with->list : without->list,
               **weaker = lead > 0 ? without->list : with->list;
    for (const char **word = weaker; *word; word++)
        if (!lead || !tg_supervision_lists_remedy(stronger, *word))
            weaker[kept++] = *word;
    weaker[kept] = NULL;
    return tg_supervision_check(error);
}

bool tg_supervision_load(tg_sources_request request, tg_error *error) {
    request.accept = accept_setting;
    return tg_sources_load(&request, error);
}

static bool set_paths(char ***list, const char *const *paths, tg_error *error) {
    if (paths[0])
        tg_words_free(list);
    for (char path[TG_PATH_MAX]; *paths; paths++) {
        if (!**paths)
            return tg_fail(error, TG_ERROR_OTHER, "--checkpoint and --watch take a path, not an empty word");
        if (!tg_path_absolute(path, *paths, error))
            return false;
        if (!tg_words_add(list, "%s", path))
            return tg_fail_no_memory(error);
    }
    return true;
}

static double first_set(double given, double stored, double usual) {
    return given > 0 ? given : stored > 0 ? stored : usual;
}

static void apply_snapshot_options(const tg_supervision_options *options, tg_settings *settings) {
    settings->allow_lost_state |= options->allow_lost_state;
    if (options->no_snapshots || options->snapshot_every > 0 || options->snapshot_percent > 0) {
        settings->snapshots.off = options->no_snapshots;
        settings->snapshots.every = options->snapshot_every > 0 ? options->snapshot_every : 0;
        settings->snapshots.percent = options->snapshot_percent;
    }
    settings->snapshots.gigabytes = first_set(options->snapshot_gigabytes, settings->snapshots.gigabytes, 0);
    settings->snapshots.write_seconds =
        first_set(options->snapshot_write, settings->snapshots.write_seconds, 0);
}

bool tg_supervision_apply(const tg_supervision_options *options, tg_settings *settings, tg_error *error) {
    bool is_new = settings->keep == 0;
    settings->max_restarts = options->max_restarts >= 0 ? options->max_restarts
                             : is_new                   ? 100
                                                        : settings->max_restarts;
    settings->keep = (int32_t)first_set(options->keep, settings->keep, 3);
    settings->hang_after = first_set(options->hang_after, settings->hang_after, 0);
    if (options->standby >= 0)
        settings->standby = (tg_standby_mode)options->standby;
    settings->no_checks |= options->no_checks;
    settings->test_seconds = first_set(options->test_seconds, settings->test_seconds, 0);
    apply_snapshot_options(options, settings);
    settings->grace = first_set(options->grace, settings->grace, 60);
    settings->keep_gigabytes = first_set(options->keep_gigabytes, settings->keep_gigabytes, 0);
    settings->log_megabytes = first_set(options->log_megabytes, settings->log_megabytes, 8);
    settings->wait_limit = first_set(options->wait_limit, settings->wait_limit, 0);
    if (options->remedies >= 0)
        settings->remedies = (tg_remedy_mode)options->remedies;
    if (!merge_remedies(&settings->with_remedies, options->with_remedies, options->without_remedies, error) ||
        !merge_remedies(&settings->without_remedies, options->without_remedies, options->with_remedies,
                        error))
        return false;
    if (options->resume_with)
        tg_words_free(&settings->resume_with);
    return (!options->resume_with || tg_words_split(&settings->resume_with, options->resume_with, error)) &&
           set_paths(&settings->checkpoints, options->checkpoints, error) &&
           set_paths(&settings->watches, options->watches, error);
}

bool tg_supervision_place(tg_launcher *placement, char *const *command, int count, tg_error *error) {
    *placement = (tg_launcher){.count = tg_supervision.nodes > 0 ? tg_supervision.nodes : count,
                               .number = tg_supervision.node,
                               .own_seat = !command,
                               .has_folder = tg_supervision.folder != NULL,
                               .take_over = tg_supervision.take_over};
    return tg_launcher_find(placement, command, tg_launcher_variable, error);
}

bool tg_supervision_take(tg_run_folder *folder, const char *path, const tg_launcher *placement,
                         tg_history *history, tg_error *error) {
    tg_stop_pass_over_earlier(path);
    return tg_run_folder_join(folder, path, placement, history, error);
}

/* Another job may have had the run while this one waited in the queue. */
bool tg_supervision_is_back_after_requeue(const tg_slurm *stored) {
    static tg_slurm now;
    if (!tg_scontrol_identify(&now) || !now.restarts)
        return false;
    for (int i = 0; i < stored->requeue_count; i++)
        if (strcmp(now.job, stored->requeues[i].job) == 0)
            return true;
    return strcmp(now.job, stored->job) == 0;
}

static void announce(void *shown, const tg_history *history, tg_record_kind kind) {
    char buffer[16384];
    tg_text text = TG_TEXT(buffer);
    tg_report_record(&text, history, kind, shown);
    tg_notify_record(history, kind);
    tg_cli_print(TG_STANDARD_ERROR, &text);
}

int tg_supervision_run(tg_run_folder *folder, const char *shown, tg_history *history, char *const *command) {
    tg_error error;
    /* A batch script may say `resume`, but one that follows a failure is the user's answer to it. */
    bool is_answer = history->settings.started_by == TG_STARTED_BY_RESUME && history->state == TG_RUN_FAILED;
    if (!is_answer && (tg_supervision.unattended || tg_supervision_is_back_after_requeue(&history->slurm)))
        history->settings.started_by = TG_STARTED_BY_SCHEDULER;
    tg_notify_start(folder, &history->settings);
    bool ok = tg_supervise(folder, history, command, announce, (void *)shown, &error);
    if (!ok)
        tg_cli_say("%s", error.text);
    tg_run_folder_release(folder); /* the run has ended, however long its last event takes */
    tg_notify_finish();
    return ok ? (int)history->exit_code : TG_EXIT_OWN_FAILURE;
}
