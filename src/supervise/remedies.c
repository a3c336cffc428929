#include "supervise/remedies.h"

#include <string.h>

#include "base/words.h"
#include "supervise/fencing.h"

static void record(tg_run *run, const tg_trial *trial) {
    run->history->changed_trial = trial->number;
    tg_run_record(run, TG_RECORD_REMEDY);
    tg_fencing_follow(run, trial);
}

void tg_remedies_start(tg_run *run) {
    tg_history *history = run->history;
    for (char **word = history->settings.with_remedies; word && *word; word++) {
        tg_offer preset;
        tg_trial *trial = tg_offer_parse(&preset, *word) && !tg_history_remedy(history, preset.name)
                              ? tg_history_add_trial(history, preset.name, preset.argument)
                              : NULL;
        if (trial)
            record(run, trial);
    }
}

bool tg_remedies_variables(char ***variables, const tg_history *history) {
    char list[TG_TRIALS_MAX * sizeof(tg_offer)];
    tg_text text = TG_TEXT(list);
    for (const tg_trial *trial = history->trials; trial < history->trials + history->trial_count; trial++)
        if (tg_trial_in_force(trial))
            tg_text_add(&text, "%s%s%s%s", text.length ? " " : "", trial->name, trial->argument[0] ? "=" : "",
                        trial->argument);
    return !text.length || tg_words_add(variables, TG_REMEDIES_VARIABLE "=%s", list);
}

void tg_remedies_effect(tg_run *run, const char *name, bool taken, const char *detail) {
    tg_trial *trial = tg_history_remedy(run->history, name);
    tg_effect effect = taken ? TG_EFFECT_TAKEN : TG_EFFECT_NONE;
    if (!trial || trial->effect == TG_EFFECT_TAKEN || trial->effect == effect)
        return;
    trial->effect = effect;
    TG_FORMAT(trial->detail, "%s", detail);
    record(run, trial);
}
