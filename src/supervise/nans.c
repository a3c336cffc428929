#include "supervise/nans.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "recover/ladder.h"
#include "recover/plan.h"

static const char replay[] = "replay", end_on_nan[] = "end-on-nan";
/* The job looks at its loss at least this often, in steps (python/trainguard/_steps/loss_watch.py). */
enum { STEPS_APART = 16 };
/* A script may save its broken state for a look, and then go back to a good one. */
enum { STEPS_TO_GO_BACK = 4 };
/* The saves that we have seen may be none, or only a few at the start. */
enum { LEAST_SAVE_GAP = 250 };

static const tg_trial *open_replay(const tg_history *history) {
    const tg_trial *trial = tg_history_remedy(history, replay);
    return trial && trial->state == TG_TRIAL_TRYING ? trial : NULL;
}

/* Its argument is the first and the last step in which the NaN can have arisen. */
static bool recurs_in_replay(const tg_history *history, int64_t nan_since) {
    const tg_trial *trial = open_replay(history);
    char *end = NULL;
    return trial && nan_since >= strtoll(trial->argument, &end, 10) && *end == '-' &&
           nan_since <= strtoll(end + 1, NULL, 10) + STEPS_APART;
}

/* Some loops go back to a good checkpoint by themselves, at the latest when they would save. One that has
 * saved these weights and trained on, or has passed two turns to save, will not. */
static bool is_beyond_recovery(const tg_live_attempt *attempt, int64_t step, int64_t nan_since) {
    int64_t longest = attempt->run->longest_save_gap, saved = attempt->nans.poisoned_step;
    int64_t gap = longest > LEAST_SAVE_GAP ? longest : LEAST_SAVE_GAP;
    return (saved && step >= saved + STEPS_TO_GO_BACK) || step - nan_since > 2 * gap;
}

static bool can_replay(const tg_run *run, int64_t nan_since, const char *steps) {
    const tg_history *history = run->history;
    const tg_remedy *remedy = tg_remedy_find(replay);
    return remedy && tg_ladder_allows(&history->settings, replay) &&
           !tg_ladder_is_spent(history, remedy, steps) && tg_recover_can_resume(history, &run->newest) &&
           run->newest.step < nan_since && tg_recover_restarts_left(history) > 0;
}

static void announce_divergence(tg_live_attempt *attempt) {
    const tg_resume_point *newest = &attempt->run->newest;
    char kept[100] = "";
    if (attempt->nans.announced)
        return;
    attempt->nans.announced = true;
    if (newest->exists && newest->step > 0)
        TG_FORMAT(kept, ", and we keep the last healthy %s, of step %s",
                  newest->snapshot ? "snapshot" : "checkpoint", tg_text_count(newest->step).text);
    tg_run_notice(attempt->run, "the weights are NaN too. The job goes on%s. `--with-remedy %s` would end it",
                  kept, end_on_nan);
}

static void take_divergence(tg_live_attempt *attempt, const tg_event *event) {
    tg_outcome *outcome = &attempt->record->outcome;
    int64_t nan_since = event->nan.since, last_sound = event->nan.last_sound;
    char steps[48];
    TG_FORMAT(steps, "%lld-%lld", (long long)last_sound, (long long)nan_since);
    if (attempt->machine.state != TG_STATE_RUNNING)
        return;
    if (!tg_history_remedy(attempt->run->history, end_on_nan)) {
        announce_divergence(attempt);
        if (outcome->nan_origin[0])
            tg_run_notice(attempt->run, "%s", outcome->nan_origin);
        return;
    }
    if (!recurs_in_replay(attempt->run->history, nan_since)) {
        if (!is_beyond_recovery(attempt, event->step, nan_since) ||
            !can_replay(attempt->run, nan_since, steps)) {
            if (outcome->nan_origin[0])
                tg_run_notice(attempt->run, "%s", outcome->nan_origin);
            return;
        }
        tg_attempt_offer(attempt->record, replay, steps);
        outcome->nan_origin[0] = '\0';
    }
    outcome->diverged = true;
    tg_attempt_feed(attempt, (tg_input){.kind = TG_INPUT_DIVERGED});
}

static void take_save(tg_live_attempt *attempt, int64_t step) {
    int64_t from = attempt->record->from_step > 0 ? attempt->record->from_step : 0;
    int64_t gap = step - (attempt->nans.saved_step ? attempt->nans.saved_step : from);
    if (gap > attempt->run->longest_save_gap)
        attempt->run->longest_save_gap = gap;
    attempt->nans.saved_step = step;
    if (attempt->nans.is_nan && !attempt->nans.poisoned_step)
        attempt->nans.poisoned_step = step;
}

void tg_nans_event(tg_live_attempt *attempt, const tg_event *event) {
    const char *ours = attempt->run->folder->path;
    if (event->kind == TG_EVENT_SAVED && !tg_text_starts_with(event->text, ours)) {
        take_save(attempt, event->step);
    } else if (event->kind == TG_EVENT_LOSS) {
        attempt->nans.is_nan = event->nan.since >= 0;
        attempt->nans.announced &= attempt->nans.is_nan;
        /* The other readings come when the attempt ends, but a replay is judged as it runs. */
        attempt->record->outcome.readings.loss_is_nan = attempt->nans.is_nan;
        bool saved_since = attempt->nans.is_nan && attempt->nans.saved_step > event->nan.since;
        attempt->nans.poisoned_step = saved_since ? attempt->nans.saved_step : 0;
    } else if (event->kind == TG_EVENT_NAN_ORIGIN) {
        TG_FORMAT(attempt->record->outcome.nan_origin, "%s", event->text);
    } else if (event->kind == TG_EVENT_DIVERGED) {
        take_divergence(attempt, event);
    }
}

void tg_nans_follow(tg_live_attempt *attempt) {
    if (attempt->channel.block)
        attempt->run->moved_on_ns = attempt->channel.block->moved_on_ns;
}

void tg_nans_conclude(tg_attempt *attempt) {
    tg_outcome *outcome = &attempt->outcome;
    outcome->exit =
        (tg_exit){.kind = TG_EXIT_CODE, .code = 1, .words = "we ended it, since its weights were NaN"};
    attempt->fingerprint = tg_recover_fingerprint(outcome);
    attempt->has_verdict = true;
}

void tg_nans_offer(tg_history *history) {
    tg_attempt *attempt = tg_history_last(history);
    const tg_outcome *outcome = &attempt->outcome;
    int64_t last = outcome->readings.loss_is_nan ? outcome->readings.nan_step : outcome->last_step + 1;
    char steps[48];
    if (attempt->verdict.cause != TG_CAUSE_CODE_NUMERICS || outcome->diverged || outcome->last_step <= 0 ||
        open_replay(history))
        return;
    TG_FORMAT(steps, "%lld-%lld", (long long)(last > STEPS_APART ? last - STEPS_APART : 1), (long long)last);
    tg_attempt_offer(attempt, replay, steps);
}
