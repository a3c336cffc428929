#include "hunt/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/words.h"
#include "hunt/command.h"
#include "hunt/originals.h"
#include "journal/run_folder.h"
#include "os/clock.h"
#include "os/startup.h"
#include "os/tree.h"
#include "recover/plan.h"
#include "remedy/diagnosis.h"
#include "rules/remedies.h"

static bool add_option(char ***arguments, const char *name, char *const *values) {
    bool ok = true;
    for (; ok && values && *values; values++)
        ok = tg_words_add(arguments, "%s=%s", name, *values);
    return ok;
}

static bool make_arguments(char ***arguments, const tg_hunt_order *order) {
    const tg_hunt *hunt = order->hunt;
    tg_settings limits = {0};
    tg_hunt_limits(hunt, order->variant, &limits);
    char **watches = NULL;
    bool ok = tg_words_add(arguments, "%s", tg_startup_program()) &&
              tg_words_add(arguments, TG_TRIAL_COMMAND) &&
              tg_words_add(arguments, "%g", limits.hunt.patience);
    for (int phase = 0; ok && phase < TG_PHASE_COUNT; phase++)
        ok = tg_words_add(arguments, "%g", limits.hunt.silences[phase]);
    ok = ok && tg_words_add(arguments, "--dir=%s", order->folder) &&
         (limits.hang_after <= 0 || tg_words_add(arguments, "--hang-after=%g", limits.hang_after)) &&
         tg_hunt_expand(&watches, hunt->settings.watches, order->number) &&
         add_option(arguments, "--watch", watches) &&
         add_option(arguments, "--with-remedy", hunt->variants[order->variant].remedies) &&
         tg_words_add(arguments, "--") && tg_hunt_expand(arguments, order->command, order->number);
    tg_words_free(&watches);
    return ok;
}

char **tg_hunt_read_settings(char **arguments, tg_hunt_settings *settings) {
    if (tg_words_count(arguments) <= TG_PHASE_COUNT)
        return NULL;
    settings->is_trial = true;
    settings->patience = strtod(*arguments++, NULL);
    for (int phase = 0; phase < TG_PHASE_COUNT; phase++)
        settings->silences[phase] = strtod(*arguments++, NULL);
    return arguments;
}

/* A trial that was only starting may never hear of a Ctrl-C. It has nothing to save, so it is killed. */
static void await_end(tg_tree *tree, tg_hunt_result *result) {
    static const double grace = 5;
    for (double deadline = HUGE_VAL;; tg_queue_wait(1)) {
        if (tg_clock_now() > deadline)
            tg_tree_kill(tree);
        for (tg_input input; tg_queue_take(&input);) {
            if (input.kind == TG_INPUT_TREE_EMPTY)
                return;
            if (input.kind == TG_INPUT_SIGNAL && tg_signal_is_stop(input.signal)) {
                deadline = fmin(deadline, tg_clock_now() + grace);
                result->stopped = true;
                result->stop = input.signal;
                tg_tree_signal(tree, input.signal, input.shared);
            }
        }
    }
}

static bool supervise(const tg_hunt_order *order, tg_hunt_result *result, tg_error *error) {
    char **arguments = NULL, **variables = NULL;
    tg_tree *tree = NULL;
    int shell_code = 0;
    if (make_arguments(&arguments, order) &&
        tg_hunt_expand(&variables, order->hunt->variants[order->variant].variables, order->number) &&
        tg_words_add(&variables, TG_HUNT_TRIAL_VARIABLE "=%d", order->number)) {
        tg_file errors = tg_file_standard(TG_STANDARD_ERROR);
        tg_tree_request request = {.arguments = arguments,
                                   .variables = variables,
                                   .output = errors,
                                   .errors = errors,
                                   .lock = order->lock};
        tree = tg_tree_start(&request, tg_queue_post_tree, NULL, &shell_code, error);
    } else {
        tg_fail_no_memory(error);
    }
    tg_words_free(&arguments);
    tg_words_free(&variables);
    if (!tree)
        return false;
    await_end(tree, result);
    tg_tree_free(tree);
    return true;
}

static void summarise(tg_text *text, const tg_outcome *outcome) {
    tg_text_add(text, outcome->ended == TG_ENDED_HANG      ? "hung"
                      : outcome->exit.kind == TG_EXIT_CODE ? "failed"
                                                           : "crashed");
    if (outcome->ended == TG_ENDED_HANG && outcome->phase != TG_PHASE_START)
        tg_text_add(text, " %s", tg_phase_description(outcome->phase));
    if (outcome->ended == TG_ENDED_HANG)
        return;
    const char *words =
        outcome->exception[0] && !outcome->fault.pid ? outcome->exception : outcome->exit.words;
    tg_text_add(text, " with %.*s", (int)strcspn(words, "\n"), words);
    if (outcome->fault.module[0])
        tg_text_add(text, " in %s", tg_path_name(outcome->fault.module));
}

/* A bare exit code says little, so there the cause tells failures apart too. */
static uint64_t fingerprint(const tg_attempt *attempt) {
    const tg_outcome *outcome = &attempt->outcome;
    const char *cause = tg_cause_name(attempt->verdict.cause);
    bool bare =
        outcome->ended == TG_ENDED_CRASH && outcome->exit.kind == TG_EXIT_CODE && !outcome->exception[0];
    return tg_text_hash(tg_recover_fingerprint(outcome), cause, bare ? strlen(cause) : 0);
}

/* A shell's 126 and 127, the 2 of a wrong option or a missing script, or a script that cannot be loaded. */
static int start_code(const tg_outcome *outcome) {
    static const char *const exceptions[] = {"ModuleNotFoundError", "ImportError", "SyntaxError",
                                             "IndentationError"};
    if (outcome->ended != TG_ENDED_CRASH || outcome->last_step != TG_NO_STEP)
        return 0;
    if (outcome->exit.code == 126 || outcome->exit.code == 127)
        return (int)outcome->exit.code;
    bool unstarted = outcome->exit.code == 2;
    for (size_t i = 0; i < TG_COUNT(exceptions); i++)
        unstarted |= tg_text_starts_with(outcome->exception, exceptions[i]);
    return unstarted ? 126 : 0;
}

static bool has_idle_remedy(const tg_history *history) {
    for (int i = 0; i < history->trial_count; i++) {
        const tg_remedy *remedy = tg_remedy_find(history->trials[i].name);
        if (remedy && remedy->by != TG_BY_VARIABLE && history->trials[i].effect != TG_EFFECT_TAKEN)
            return true;
    }
    return false;
}

static bool judge(const tg_hunt_order *order, const tg_history *history, tg_hunt_result *result,
                  tg_error *error) {
    const tg_attempt *attempt = history->attempts;
    const tg_outcome *outcome = attempt ? &attempt->outcome : NULL;
    result->trained = attempt && attempt->is_pytorch;
    /* Whatever a job does once it is asked to stop is no failure, and no success either. */
    if (result->stopped && (!outcome || history->state == TG_RUN_INTERRUPTED))
        return true;
    if (outcome && !outcome->exit.words[0] && (result->start_code = start_code(outcome))) {
        TG_FORMAT(result->failure.summary, "%s", history->reason);
        return result->surely_unstarted = true;
    }
    bool stopped_alone =
        outcome && outcome->ended == TG_ENDED_INTERRUPTED && outcome->exit.kind == TG_EXIT_STOPPED;
    if (!outcome || !outcome->exit.words[0] || (outcome->ended == TG_ENDED_INTERRUPTED && !stopped_alone))
        return tg_fail(error, TG_ERROR_OTHER, "%s", history->reason);

    tg_hunt_trial *trial = &result->trial;
    *trial = (tg_hunt_trial){.number = order->number,
                             .variant = order->variant,
                             .ended = stopped_alone ? TG_ENDED_CRASH : outcome->ended,
                             .last_step = outcome->last_step,
                             .phase = outcome->phase,
                             .seconds = outcome->seconds,
                             .silent_seconds = outcome->silent_seconds,
                             .limit_given = order->hunt->settings.hang_after > 0,
                             .remedy_idle = has_idle_remedy(history)};
    memcpy(trial->silences, attempt->silences, sizeof trial->silences);
    result->counts = true;
    if (trial->ended == TG_ENDED_FINISHED)
        return true;
    tg_hunt_failure *failure = &result->failure;
    failure->fingerprint = trial->fingerprint = fingerprint(attempt);
    failure->trial = order->number;
    failure->verdict = attempt->verdict;
    if (stopped_alone) /* by earlyoom, say. A run takes that for the user's wish, and gives no verdict */
        tg_diagnosis_review(order->folder, attempt, &failure->verdict);
    tg_text summary = TG_TEXT(failure->summary);
    summarise(&summary, outcome);
    result->start_code = start_code(outcome);
    return true;
}

bool tg_hunt_run_trial(const tg_hunt_order *order, tg_hunt_result *result, tg_error *error) {
    static tg_history history;
    memset(&history, 0, sizeof history);
    memset(result, 0, sizeof *result);
    if (!supervise(order, result, error))
        return false;
    bool ok = tg_run_folder_read(order->folder, &history, error) ? judge(order, &history, result, error)
                                                                 : result->stopped;
    tg_history_free(&history);
    return ok;
}
