#include "hunt/hunt.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/words.h"

static const double alpha = 0.05;
/* A silence is overdue at four times the longest healthy one, and stops counting once that is half of it. */
static const double least_limit = 20, limit_margin = 4, proof_margin = 2, most_patience = 8;

bool tg_hunt_add_trial(tg_hunt *hunt, const tg_hunt_trial *trial) {
    tg_hunt_trial *all = realloc(hunt->trials, ((size_t)hunt->trial_count + 1) * sizeof *all);
    if (all)
        (hunt->trials = all)[hunt->trial_count++] = *trial;
    return all != NULL;
}

bool tg_hunt_add_failure(tg_hunt *hunt, const tg_hunt_failure *failure) {
    int at = 0;
    while (at < hunt->failure_count && hunt->failures[at].fingerprint != failure->fingerprint)
        at++;
    if (at == hunt->failure_count) {
        tg_hunt_failure *all = realloc(hunt->failures, ((size_t)at + 1) * sizeof *all);
        if (!all)
            return false;
        hunt->failures = all;
        hunt->failure_count++;
    }
    hunt->failures[at] = *failure;
    return true;
}

void tg_hunt_free(tg_hunt *hunt) {
    tg_settings_free(&hunt->settings);
    for (int i = 0; i < TG_HUNT_VARIANTS; i++) {
        tg_words_free(&hunt->variants[i].variables);
        tg_words_free(&hunt->variants[i].remedies);
    }
    free(hunt->trials);
    free(hunt->failures);
    memset(hunt, 0, sizeof *hunt);
}

/* Each round is in a random order, so that neither drift nor a fault of every second run favours
 * a variant. */
int tg_hunt_next_variant(const tg_hunt *hunt, uint32_t random) {
    int made[TG_HUNT_VARIANTS] = {0}, fewest = hunt->runs, due[TG_HUNT_VARIANTS], due_count = 0;
    for (int i = 0; i < hunt->trial_count; i++)
        made[hunt->trials[i].variant]++;
    for (int i = 0; i < hunt->variant_count; i++)
        fewest = made[i] < fewest ? made[i] : fewest;
    for (int i = 0; i < hunt->variant_count && fewest < hunt->runs; i++)
        if (made[i] == fewest)
            due[due_count++] = i;
    return due_count ? due[random % (uint32_t)due_count] : -1;
}

tg_hunt_pace tg_hunt_learn(const tg_hunt *hunt) {
    tg_hunt_pace pace = {0};
    for (int i = 0; i < hunt->trial_count; i++) {
        const tg_hunt_trial *trial = &hunt->trials[i];
        pace.stepping |= trial->last_step != TG_NO_STEP;
        if (trial->ended != TG_ENDED_FINISHED)
            continue;
        pace.finished[trial->variant]++;
        pace.all_finished++;
        for (int phase = 0; phase < TG_PHASE_COUNT; phase++) {
            pace.silences[phase] = fmax(pace.silences[phase], trial->silences[phase]);
            pace.longest_silence = fmax(pace.longest_silence, trial->silences[phase]);
        }
    }
    return pace;
}

void tg_hunt_limits(const tg_hunt *hunt, int variant, tg_settings *settings) {
    tg_hunt_pace pace = tg_hunt_learn(hunt);
    settings->hang_after = hunt->settings.hang_after;
    settings->hunt = (tg_hunt_settings){.is_trial = true, .patience = 1};
    if (settings->hang_after > 0)
        return;
    memcpy(settings->hunt.silences, pace.silences, sizeof pace.silences);
    if (pace.all_finished && !pace.stepping)
        settings->hang_after = fmax(least_limit, limit_margin * pace.longest_silence);
    if (pace.finished[variant])
        return;
    /* Until a variant has once finished, its hangs may be its pace: it may be far slower than the others. */
    double patience = settings->hang_after > 0 ? most_patience : 1;
    for (int i = 0; i < hunt->trial_count; i++)
        if (hunt->trials[i].variant == variant && hunt->trials[i].ended == TG_ENDED_HANG)
            patience = fmin(2 * patience, most_patience);
    settings->hunt.patience = patience;
}

bool tg_hunt_is_undecided(const tg_hunt_pace *pace, const tg_hunt_trial *trial) {
    if (trial->ended != TG_ENDED_HANG || trial->limit_given)
        return false;
    if (trial->last_step == TG_NO_STEP && !pace->finished[trial->variant])
        return true;
    return trial->silent_seconds <=
           proof_margin * (pace->stepping ? pace->silences[trial->phase] : pace->longest_silence);
}

bool tg_hunt_has_failed(const tg_hunt_pace *pace, const tg_hunt_trial *trial) {
    return trial->ended != TG_ENDED_FINISHED && !tg_hunt_is_undecided(pace, trial);
}

tg_hunt_tally tg_hunt_count(const tg_hunt *hunt, int variant) {
    tg_hunt_pace pace = tg_hunt_learn(hunt);
    tg_hunt_tally tally = {0};
    for (int i = 0; i < hunt->trial_count; i++) {
        const tg_hunt_trial *trial = &hunt->trials[i];
        if (trial->variant != variant)
            continue;
        *(tg_hunt_is_undecided(&pace, trial) ? &tally.undecided : &tally.count.runs) += 1;
        tally.count.failed += tg_hunt_has_failed(&pace, trial);
        tally.remedy_idle += trial->remedy_idle;
    }
    return tally;
}

void tg_hunt_compare(const tg_hunt *hunt, tg_hunt_comparison comparisons[TG_HUNT_VARIANTS]) {
    tg_count counts[TG_HUNT_VARIANTS] = {0};
    double p[TG_HUNT_VARIANTS] = {0}, adjusted[TG_HUNT_VARIANTS] = {0};
    int first = hunt->earlier.runs ? 0 : 1, tests = hunt->variant_count - first;
    for (int i = 0; i < hunt->variant_count; i++) {
        counts[i] = tg_hunt_count(hunt, i).count;
        p[i] = tg_statistics_fisher(i ? counts[0] : hunt->earlier, counts[i]);
    }
    tg_statistics_adjust(p + first, adjusted + first, tests);
    for (int i = first; i < hunt->variant_count; i++) {
        tg_count against = i ? counts[0] : hunt->earlier;
        tg_hunt_comparison *comparison = &comparisons[i];
        *comparison = (tg_hunt_comparison){.p = p[i], .adjusted_p = adjusted[i]};
        if (adjusted[i] < alpha)
            comparison->difference = counts[i].failed * against.runs < against.failed * counts[i].runs
                                         ? TG_DIFFERENCE_LOWER
                                         : TG_DIFFERENCE_HIGHER;
        else if (i)
            comparison->runs_needed = tg_statistics_runs_of_each(against, counts[i], alpha / tests);
        else
            comparison->runs_needed = tg_statistics_runs_against(against, counts[i], alpha / tests);
        if (comparison->runs_needed && comparison->runs_needed <= counts[i].runs)
            comparison->runs_needed = counts[i].runs + 1;
    }
}

int tg_hunt_exit_code(const tg_hunt *hunt) {
    if (hunt->state != TG_RUN_FINISHED)
        return hunt->exit_code;
    int failed = 0, undecided = 0;
    for (int i = 0; i < hunt->variant_count; i++) {
        tg_hunt_tally tally = tg_hunt_count(hunt, i);
        failed += tally.count.failed;
        undecided += tally.undecided;
    }
    return failed ? 1 : undecided ? 2 : 0;
}
