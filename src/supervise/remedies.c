#include "supervise/remedies.h"

#include <stdlib.h>
#include <string.h>

#include "base/words.h"
#include "host/cures.h"
#include "os/limits.h"
#include "recover/feedback.h"
#include "recover/ladder.h"
#include "recover/plan.h"
#include "supervise/disk.h"
#include "supervise/fencing.h"
#include "supervise/gpu_waits.h"
#include "supervise/nans.h"

static void record(tg_run *run, const tg_trial *trial) {
    run->history->changed_trial = trial->number;
    tg_run_record(run, TG_RECORD_REMEDY);
    tg_fencing_follow(run, trial);
}

void tg_remedies_move(tg_run *run, tg_trial *trial, tg_trial_state state) {
    const tg_remedy *remedy = tg_remedy_find(trial->name);
    trial->state = state;
    if (!tg_trial_in_force(trial))
        trial->last = run->history->attempt_count;
    if (state == TG_TRIAL_CURED)
        tg_feedback_cure(run->history, trial);
    record(run, trial);
    if (remedy && !remedy->once && !tg_fencing_is_elsewhere(run->history, trial) &&
        (tg_trial_is_worth_keeping(trial) || state == TG_TRIAL_FAILED))
        tg_cures_update(&run->history->settings, trial, run->history->updated);
}

/* Of several presets of one name, the last counts. */
static bool find_preset(const tg_settings *settings, const char *name, tg_offer *preset) {
    for (size_t i = tg_words_count(settings->with_remedies); i-- > 0;)
        if (tg_offer_parse(preset, settings->with_remedies[i]) && strcmp(preset->name, name) == 0)
            return true;
    return false;
}

static void tell_of_cures(tg_run *run) {
    const tg_settings *settings = &run->history->settings;
    tg_cure cures[TG_CURES_TOLD];
    for (int i = 0, count = tg_cures_recall(settings, cures); i < count; i++) {
        const tg_offer *cure = &cures[i].remedy;
        const tg_remedy *remedy = tg_remedy_find(cure->name);
        char words[2048];
        tg_text text = TG_TEXT(words);
        bool is_kept_as_fence = cures[i].proven && strcmp(cure->name, TG_FENCE_REMEDY) == 0;
        if (!remedy || is_kept_as_fence || tg_history_remedy(run->history, cure->name))
            continue;
        tg_remedy_fill(&text, "To start with it, add: --with-remedy {remedy}\n  for good ", cure->name,
                       cure->argument);
        tg_remedy_fill(&text, remedy->lasting, cure->name, cure->argument);
        tg_run_notice(run,
                      cures[i].proven ? "the remedy %s worked for an earlier run of this command. %s"
                                      : "the remedy %s may have helped an earlier run of this command. %s",
                      cure->name, words);
    }
}

void tg_remedies_start(tg_run *run) {
    tg_history *history = run->history;
    const tg_settings *settings = &history->settings;
    tg_offer preset;
    for (tg_trial *trial = history->trials; trial < history->trials + history->trial_count; trial++) {
        bool is_wanted = find_preset(settings, trial->name, &preset)
                             ? strcmp(preset.argument, trial->argument) == 0
                             : trial->against && tg_ladder_allows(settings, trial->name);
        const tg_remedy *remedy = tg_remedy_find(trial->name);
        bool is_over = remedy && remedy->once && trial->state == TG_TRIAL_CURED;
        if (tg_trial_in_force(trial) && !is_wanted && !is_over)
            tg_remedies_move(run, trial, TG_TRIAL_WITHDRAWN);
    }
    for (char **word = settings->with_remedies; word && *word; word++) {
        tg_offer named;
        tg_trial *trial = tg_offer_parse(&named, *word) && !tg_history_remedy(history, named.name) &&
                                  find_preset(settings, named.name, &preset)
                              ? tg_history_add_trial(history, preset.name, preset.argument)
                              : NULL;
        if (trial)
            record(run, trial);
    }
    if (!history->attempt_count && settings->remedies != TG_REMEDIES_OFF)
        tell_of_cures(run);
}

static const char raise_file_limit[] = "raise-file-limit";

static void offer_file_limit(tg_attempt *attempt) {
    /* Some programs close every possible descriptor in turn, so the system's maximum would slow them. */
    enum { AMPLE = 65536, TIMES = 8 };
    int64_t limit, most;
    tg_figure raised;
    if (!tg_limits_files(&limit, &most) || limit >= most)
        return;
    int64_t wanted = limit < AMPLE / TIMES ? AMPLE : limit * TIMES;
    TG_FORMAT(raised.text, "%lld", (long long)(wanted < most ? wanted : most));
    tg_attempt_offer(attempt, raise_file_limit, raised.text);
}

void tg_remedies_prepare(tg_run *run) {
    tg_fencing_prepare(run);
    const tg_trial *trial = tg_history_remedy(run->history, raise_file_limit);
    int64_t most;
    if (!trial && run->first_file_limit)
        tg_limits_set_files(run->first_file_limit);
    if (!trial)
        return;
    if (!run->first_file_limit)
        tg_limits_files(&run->first_file_limit, &most);
    bool raised = tg_limits_set_files(strtoll(trial->argument, NULL, 10));
    tg_remedies_effect(run, raise_file_limit, raised, raised ? "" : "the system does not allow that limit");
}

/* "OPTION NAME...": adds the option to each of those variables that the user has set, or else sets the first.
 */
static bool extend_variables(char ***variables, const char *line) {
    char **words = NULL;
    bool ok = tg_words_split(&words, line, NULL), extended = false;
    for (char **name = words; ok && *++name;) {
        const char *theirs = getenv(*name);
        extended |= theirs && *theirs;
        ok = !theirs || !*theirs || tg_words_add(variables, "%s=%s,%s", *name, theirs, words[0]);
    }
    ok = ok && (extended || tg_words_add(variables, "%s=%s", words[1], words[0]));
    tg_words_free(&words);
    return ok;
}

bool tg_remedies_variables(char ***variables, const tg_history *history) {
    char list[TG_TRIALS_MAX * sizeof(tg_offer)];
    tg_text text = TG_TEXT(list);
    bool ok = true;
    for (const tg_trial *trial = history->trials; ok && trial < history->trials + history->trial_count;
         trial++) {
        const tg_remedy *remedy = tg_remedy_find(trial->name);
        if (!remedy || !tg_trial_in_force(trial) || remedy->by == TG_BY_ACTION ||
            (remedy->once && trial->state == TG_TRIAL_CURED))
            continue;
        tg_text_add(&text, "%s%s%s%s", text.length ? " " : "", trial->name, trial->argument[0] ? "=" : "",
                    trial->argument);
        ok = (!remedy->set[0] || tg_words_add(variables, "%s", remedy->set)) &&
             (!remedy->extend[0] || extend_variables(variables, remedy->extend));
    }
    return ok && (!text.length || tg_words_add(variables, TG_REMEDIES_VARIABLE "=%s", list));
}

void tg_remedies_effect(tg_run *run, const char *name, bool taken, const char *detail) {
    tg_trial *trial = tg_history_remedy(run->history, name);
    tg_effect effect = taken ? TG_EFFECT_TAKEN : TG_EFFECT_NONE;
    if (!trial || trial->effect == TG_EFFECT_TAKEN || trial->effect == effect)
        return;
    trial->effect = effect;
    tg_text text = TG_TEXT(trial->detail);
    tg_text_add_clean(&text, detail, strlen(detail));
    record(run, trial);
}

void tg_remedies_judge(tg_run *run) {
    tg_history *history = run->history;
    bool running = tg_history_last(history)->outcome.ended == TG_ENDED_NOT_YET;
    for (tg_trial *trial = history->trials; trial < history->trials + history->trial_count; trial++) {
        tg_trial_state state = tg_ladder_judge(history, trial, running ? run->hang.silence : 0);
        if (state != trial->state)
            tg_remedies_move(run, trial, state);
    }
}

void tg_remedies_review(tg_run *run) {
    tg_attempt *attempt = tg_history_last(run->history);
    if (attempt->verdict.cause == TG_CAUSE_RESOURCE_FILE_HANDLES)
        offer_file_limit(attempt);
    tg_gpu_waits_offer(attempt);
    tg_disk_offer(run);
    tg_nans_offer(run->history);
}

static void advise(tg_run *run) {
    tg_history *history = run->history;
    tg_offer choice;
    if (!tg_ladder_choose(history, &choice))
        return;
    for (tg_trial *trial = history->trials; trial < history->trials + history->trial_count; trial++)
        if (trial->state == TG_TRIAL_ADVISED && strcmp(trial->name, choice.name) == 0)
            return;
    const tg_trial *trial = tg_ladder_begin(history, &choice);
    if (trial)
        record(run, trial);
}

static tg_trial *begin(tg_run *run, const tg_offer *choice) {
    tg_history *history = run->history;
    for (tg_trial *trial = history->trials; trial < history->trials + history->trial_count; trial++)
        if (tg_ladder_replaces(choice, trial))
            tg_remedies_move(run, trial, TG_TRIAL_WITHDRAWN);
    tg_trial *trial = tg_ladder_begin(history, choice);
    if (trial)
        record(run, trial);
    return trial;
}

static const struct {
    const char *name;
    tg_remedy_action *act;
} actions[] = {
    {"wait-for-gpu", tg_gpu_waits_for_answer},
    {"wait-for-gpu-memory", tg_gpu_waits_for_memory},
    {"drop-generations", tg_disk_drop_generations},
    {"wait-for-disk", tg_disk_wait},
};

static tg_remedy_action *find_action(const char *name) {
    for (size_t i = 0; i < TG_COUNT(actions); i++)
        if (strcmp(actions[i].name, name) == 0)
            return actions[i].act;
    return NULL;
}

bool tg_remedies_plan(tg_run *run, tg_plan *plan, tg_signal *stop) {
    if (run->history->settings.remedies == TG_REMEDIES_ADVISE)
        advise(run);
    /* An action that comes to nothing costs no attempt: the next remedy is tried at once. */
    for (;;) {
        tg_recover_plan(run->history, &run->newest, plan);
        tg_trial *trial = plan->remedy.name[0] ? begin(run, &plan->remedy) : NULL;
        tg_remedy_action *act = trial ? find_action(trial->name) : NULL;
        if (!act)
            return true;
        tg_text detail = TG_TEXT(trial->detail);
        tg_acted acted = act(run, &detail, stop);
        trial->effect = acted == TG_ACTED_DONE ? TG_EFFECT_TAKEN : TG_EFFECT_NONE;
        tg_remedies_move(run, trial,
                         acted == TG_ACTED_DONE      ? TG_TRIAL_TRYING
                         : acted == TG_ACTED_IN_VAIN ? TG_TRIAL_INEFFECTIVE
                                                     : TG_TRIAL_WITHDRAWN);
        if (acted != TG_ACTED_IN_VAIN)
            return acted == TG_ACTED_DONE;
    }
}
