#include "base/words.h"
#include "cli/commands.h"
#include "cli/runs.h"
#include "journal/run_files.h"
#include "os/clock.h"
#include "store/save.h"

enum { USUAL_DAYS = 7, EXIT_NOT_ALL = 1 };

static struct {
    bool unfinished, dry_run;
    int days;
} given = {.days = -1};

static const tg_option options[] = {
    {.name = "--older-than",
     .value = "DAYS",
     .count = &given.days,
     .help = "only runs that ended this long ago; 0 for all",
     .usual = "7, or 0 for runs that you name"},
    {.name = "--unfinished",
     .flag = &given.unfinished,
     .help = "failed and interrupted runs too. Their generations may be the only good checkpoints"},
    {.name = "--dry-run", .letter = "-n", .flag = &given.dry_run, .help = "only say what would be removed"},
    {0},
};

typedef enum { REMOVED, RUNNING, QUEUED, RECENT, UNFINISHED, RESCUED, PASSED_OVER, FAILED, FATE_COUNT } fate;

static const char *const reasons[FATE_COUNT] = {
    [RUNNING] = "running",
    [QUEUED] = "in Slurm's queue, unless cancelled since (name the run to remove it)",
    [RECENT] = "too recent (--older-than DAYS)",
    [UNFINISHED] = "unfinished, and so may hold the only good checkpoint (--unfinished)",
    [RESCUED] = "finished, but with what may be the last good checkpoint in generations/ (--unfinished)",
};

/* A run that finishes with a damaged checkpoint keeps the last good one. */
static bool holds_saves(const char *path) {
    char store[TG_PATH_MAX];
    tg_saves saves = {0};
    bool holds = !tg_path_join(store, path, TG_STORE_FOLDER, NULL) || !tg_saves_load(&saves, store, NULL) ||
                 saves.count;
    tg_saves_free(&saves);
    return holds;
}

static fate judge(const char *path, const tg_history *history, bool named) {
    if (history->state == TG_RUN_RUNNING)
        return RUNNING;
    if (history->slurm.queued && !named)
        return QUEUED;
    if (history->state != TG_RUN_FINISHED && !given.unfinished)
        return UNFINISHED;
    if (!given.unfinished && holds_saves(path))
        return RESCUED;
    return given.days && tg_clock_wall() - history->updated < given.days * 86400.0 ? RECENT : REMOVED;
}

static fate clean_run(const char *path, bool named, tg_history *history, uint64_t *freed) {
    tg_error error;
    if (!tg_run_files_is_run(path, &error) || !tg_runs_read(path, history, &error)) {
        tg_cli_say("not removed: %s", error.text);
        return PASSED_OVER;
    }
    fate judged = judge(path, history, named);
    if (judged != REMOVED)
        return judged;
    uint64_t size = tg_run_files_size(path, history);
    bool others_remain = false;
    if (!given.dry_run && !tg_run_files_remove(path, history, &others_remain, &error)) {
        tg_cli_say("%s%s", error.text, error.kind == TG_ERROR_BUSY ? "; the run is in use" : "");
        return FAILED;
    }
    *freed += size;
    tg_text text = TG_TEXT_OF(2 * TG_PATH_MAX);
    tg_text_add(&text, "%s %s (%s, %s)%s", given.dry_run ? "would remove" : "removed", path,
                tg_run_state_name(history->state), tg_text_size(size).text,
                others_remain ? "; the folder stays, with the files that are not ours" : "");
    tg_cli_print(TG_STANDARD_OUTPUT, &text);
    return REMOVED;
}

static void print_summary(const int *counts, uint64_t freed) {
    tg_text text = TG_TEXT_OF(1024);
    if (counts[REMOVED])
        tg_text_add(&text, "%s %s from %d run%s\n", given.dry_run ? "would free" : "freed",
                    tg_text_size(freed).text, counts[REMOVED], counts[REMOVED] > 1 ? "s" : "");
    else
        tg_text_add(&text, "%s\n", given.dry_run ? "would remove nothing" : "removed nothing");
    for (fate kept = 0; kept < FATE_COUNT; kept++)
        if (counts[kept] && reasons[kept])
            tg_text_add(&text, "kept %d that %s %s\n", counts[kept], counts[kept] > 1 ? "are" : "is",
                        reasons[kept]);
    tg_cli_print(TG_STANDARD_OUTPUT, &text);
}

static int clean(char **arguments) {
    int named = tg_cli_parse(&tg_command_clean, arguments), counts[FATE_COUNT] = {0};
    if (given.days < 0)
        given.days = named ? 0 : USUAL_DAYS;
    static tg_history history;
    char **found = NULL;
    tg_error error;
    if (!named && !tg_runs_find(&found, NULL, &error)) {
        tg_cli_say("%s", error.text);
        return TG_EXIT_OWN_FAILURE;
    }
    uint64_t freed = 0;
    for (char **path = named ? arguments : found; path && *path; path++)
        counts[clean_run(*path, named > 0, &history, &freed)]++;
    print_summary(counts, freed);
    tg_history_free(&history);
    tg_words_free(&found);
    return counts[FAILED] || (named && counts[REMOVED] + counts[RECENT] < named) ? EXIT_NOT_ALL : 0;
}

const tg_command tg_command_clean = {
    .name = "clean",
    .summary = "remove the folders of old runs",
    .usage = "[OPTIONS] [RUN...]",
    .about =
        "Removes the finished runs under .trainguard/ that ended over a week ago, or those that you name. "
        "It never removes a run that is running, follows no link, and leaves the job's own files, even in "
        "a run folder.",
    .options = options,
    .exits = "Exits with 0; with 1 when a removal failed, or a run that you named is running, unfinished or "
             "unreadable; and with 125 when it cannot look.",
    .examples = "trainguard clean --dry-run\n"
                "trainguard clean --older-than 0\n"
                "trainguard clean --unfinished .trainguard/20260301-221500\n",
    .operands = TG_OPERANDS_FOLDERS,
    .usage_exit = TG_EXIT_OWN_FAILURE,
    .main = clean,
};
