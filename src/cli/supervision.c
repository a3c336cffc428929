#include "cli/supervision.h"

#include <stdlib.h>
#include <string.h>

#include "base/secrets.h"
#include "base/words.h"
#include "report/run.h"
#include "rules/remedies.h"
#include "supervise/placement.h"
#include "supervise/stop.h"
#include "supervise/supervise.h"

static void check_snapshot_options(const tg_command *command, const tg_supervision_options *options) {
    if (options->snapshot_every == 0)
        tg_cli_usage_error(command, "--snapshot-every takes 1 or more; --no-snapshots turns them off");
    if (options->snapshot_percent > 100)
        tg_cli_usage_error(command, "--snapshot-budget takes 100 at most");
    if (options->snapshot_gigabytes > 1e9)
        tg_cli_usage_error(command, "--snapshot-gb takes 1e9 at most");
    if (options->no_snapshots + (options->snapshot_every > 0) + (options->snapshot_percent > 0) > 1)
        tg_cli_usage_error(command,
                           "give only one of --snapshot-budget, --snapshot-every and --no-snapshots");
}

static const tg_remedy *find_remedy(const tg_command *command, const char *option, const char *name) {
    const tg_remedy *remedy = tg_remedy_find(name);
    if (!remedy)
        tg_cli_usage_error(command, "%s: there is no remedy '%s'; `trainguard remedies` lists them", option,
                           name);
    return remedy;
}

void tg_supervision_check_preset(const tg_command *command, const char *option, const char *word) {
    tg_offer preset;
    if (!tg_offer_parse(&preset, word))
        tg_cli_usage_error(command,
                           "%s takes NAME or NAME=ARGUMENT, with no blanks and an argument of under %d bytes",
                           option, TG_REMEDY_ARGUMENT);
    const tg_remedy *remedy = find_remedy(command, option, preset.name);
    if (remedy->by == TG_BY_ACTION)
        tg_cli_usage_error(command, "%s: %s is done when it is needed, and cannot be preset", option, word);
    if (tg_remedy_needs_argument(remedy) && !preset.argument[0])
        tg_cli_usage_error(command, "%s: %s needs an argument, as %s=ARGUMENT; see `trainguard remedies`",
                           option, preset.name, preset.name);
}

static bool lists_remedy(const char *const *words, const char *word) {
    size_t length = strcspn(word, "=");
    for (; *words; words++)
        if (strcspn(*words, "=") == length && strncmp(*words, word, length) == 0)
            return true;
    return false;
}

static void check_remedies(const tg_command *command, const tg_supervision_options *options) {
    for (const char *const *word = options->with_remedies; *word; word++)
        tg_supervision_check_preset(command, "--with-remedy", *word);
    for (const char *const *word = options->without_remedies; *word; word++)
        if (lists_remedy(options->with_remedies, find_remedy(command, "--without-remedy", *word)->name))
            tg_cli_usage_error(command, "%s is given to both --with-remedy and --without-remedy", *word);
}

/* Adds `given` to a stored list, less what it names again or `opposed` names. */
static bool merge_remedies(char ***list, const char *const *given, const char *const *opposed,
                           tg_error *error) {
    char **merged = NULL;
    bool ok = true;
    for (char **word = *list; ok && word && *word; word++)
        ok = lists_remedy(given, *word) || lists_remedy(opposed, *word) || tg_words_add(&merged, "%s", *word);
    for (; ok && *given; given++)
        ok = tg_words_add(&merged, "%s", *given);
    tg_words_free(list);
    *list = merged;
    return ok || tg_fail(error, TG_ERROR_NO_MEMORY, "out of memory");
}

int tg_supervision_parse(const tg_command *command, char **arguments) {
    const tg_supervision_options *options = &tg_supervision;
    int operands = tg_cli_parse(command, arguments);
    check_snapshot_options(command, options);
    check_remedies(command, options);
    if (options->nodes == 0)
        tg_cli_usage_error(command, "--nodes takes 1 or more");
    if (options->keep == 0)
        tg_cli_usage_error(command, "--keep takes 1 or more");
    if (options->keep_gigabytes > 1e9 || options->log_megabytes > 1e9)
        tg_cli_usage_error(command, "--keep-gb and --log-mb take 1e9 at most");
    if (options->test_seconds > 86400)
        tg_cli_usage_error(command, "--test-for takes 86400 at most");
    char **words = NULL;
    tg_error error;
    if (options->resume_with && !tg_words_split(&words, options->resume_with, &error))
        tg_cli_usage_error(command, "--resume-with: %s", error.text);
    if (options->resume_with && !words)
        tg_cli_usage_error(command, "--resume-with is empty");
    char **masked = NULL;
    bool has_secret = false;
    if (words && tg_secrets_mask(&masked, words, &has_secret) && has_secret)
        tg_cli_usage_error(command, "--resume-with is stored, so it may hold no password or token: put that "
                                    "in the command or a variable");
    tg_words_free(&masked);
    tg_words_free(&words);
    return operands;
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
            return tg_fail(error, TG_ERROR_NO_MEMORY, "out of memory");
    }
    return true;
}

static double first_set(double given, double stored, double usual) {
    return given > 0 ? given : stored > 0 ? stored : usual;
}

static void apply_snapshot_options(const tg_supervision_options *options, tg_settings *settings) {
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

static const char *look_up(const char *name) {
    return getenv(name);
}

bool tg_supervision_place(tg_placement *placement, char *const *command, int count, tg_error *error) {
    *placement = (tg_placement){.count = tg_supervision.nodes > 0 ? tg_supervision.nodes : count,
                                .number = tg_supervision.node,
                                .own_seat = !command,
                                .take_over = tg_supervision.take_over};
    return tg_placement_find(placement, command, look_up, error);
}

bool tg_supervision_take(tg_run_folder *folder, const char *path, const tg_placement *placement,
                         tg_history *history, tg_error *error) {
    tg_stop_pass_over_earlier(path);
    return tg_run_folder_join(folder, path, placement, history, error);
}

static void announce(void *shown, const tg_history *history, tg_record_kind kind) {
    char buffer[16384];
    tg_text text = TG_TEXT(buffer);
    tg_report_record(&text, history, kind, shown);
    tg_cli_print(TG_STANDARD_ERROR, &text);
}

int tg_supervision_run(tg_run_folder *folder, const char *shown, tg_history *history, char *const *command) {
    tg_error error;
    if (tg_supervise(folder, history, command, announce, (void *)shown, &error))
        return (int)history->exit_code;
    tg_cli_say("%s", error.text);
    return TG_EXIT_OWN_FAILURE;
}
