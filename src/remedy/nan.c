#include "remedy/nan.h"

#include <stdlib.h>

#include "base/text.h"
#include "recover/ladder.h"
#include "recover/plan.h"
#include "store/save.h"

static const char replay[] = "replay", end_on_nan[] = "end-on-nan";
/* The job looks at its loss at least this often, in steps (python/trainguard/_steps/loss_watch.py). */
enum { STEPS_APART = 16 };
/* A script may save its broken state for a look, and then go back to a good one. */
enum { STEPS_TO_GO_BACK = 4 };
/* The saves that we have seen may be none, or only a few at the start. */
enum { LEAST_SAVE_GAP = 250 };

struct tg_nan_watch {
    int64_t longest_save_gap; /* in steps, between the job's own saves; of the whole run */
    const tg_attempt_context *attempt;
    bool announced;        /* that the weights are NaN */
    bool is_nan;           /* the loss */
    int64_t saved_step;    /* of the job's own newest save */
    int64_t poisoned_step; /* of one since the loss became NaN, or 0 */
    char origin[sizeof((tg_outcome *)0)->nan_origin];
};

tg_nan_watch *tg_nan_open(void) {
    return calloc(1, sizeof(tg_nan_watch));
}

void tg_nan_start(tg_nan_watch *self, const tg_attempt_context *attempt) {
    *self = (tg_nan_watch){.longest_save_gap = self->longest_save_gap, .attempt = attempt};
}

static const tg_remedy_trial *open_replay(const tg_history *history) {
    const tg_remedy_trial *trial = tg_history_remedy(history, replay);
    return trial && trial->state == TG_TRIAL_TRYING ? trial : NULL;
}

/* Its argument is the first and the last step in which the NaN can have arisen. */
static bool recurs_in_replay(const tg_history *history, int64_t nan_since) {
    const tg_remedy_trial *trial = open_replay(history);
    char *end = NULL;
    return trial && nan_since >= strtoll(trial->argument, &end, 10) && *end == '-' &&
           nan_since <= strtoll(end + 1, NULL, 10) + STEPS_APART;
}

/* Some loops go back to a good checkpoint by themselves, at the latest when they would save. One that has
 * saved these weights and trained on, or has passed two turns to save, will not. */
static bool is_beyond_recovery(const tg_nan_watch *self, int64_t step, int64_t nan_since) {
    int64_t longest = self->longest_save_gap, saved = self->poisoned_step;
    int64_t gap = longest > LEAST_SAVE_GAP ? longest : LEAST_SAVE_GAP;
    return (saved && step >= saved + STEPS_TO_GO_BACK) || step - nan_since > 2 * gap;
}

static bool can_replay(const tg_context *run, int64_t nan_since, const char *steps) {
    const tg_history *history = run->history;
    const tg_remedy *remedy = tg_remedy_find(replay);
    return remedy && tg_ladder_allows(&history->settings, replay) &&
           !tg_ladder_is_spent(history, remedy, steps) && tg_recover_can_resume(history, run->newest) &&
           run->newest->step < nan_since && tg_recover_restarts_left(history) > 0;
}

static void announce_divergence(tg_nan_watch *self) {
    const tg_resume_point *newest = self->attempt->run->newest;
    char kept[100] = "";
    if (self->announced)
        return;
    self->announced = true;
    if (newest->exists && newest->step > 0)
        TG_FORMAT(kept, ", and we keep the last healthy %s, of step %s",
                  newest->snapshot ? "snapshot" : "checkpoint", tg_text_count(newest->step).text);
    tg_notice("the weights are NaN too. The job goes on%s. `--with-remedy %s` would end it", kept,
              end_on_nan);
}

/* Returns whether the job is to be ended. */
static bool ends_on_divergence(tg_nan_watch *self, const tg_event *event) {
    const tg_context *run = self->attempt->run;
    int64_t nan_since = event->nan.since;
    char steps[48];
    TG_FORMAT(steps, "%lld-%lld", (long long)event->nan.last_sound, (long long)nan_since);
    if (!tg_history_remedy(run->history, end_on_nan)) {
        announce_divergence(self);
        return false;
    }
    if (recurs_in_replay(run->history, nan_since))
        return true;
    if (!is_beyond_recovery(self, event->step, nan_since) || !can_replay(run, nan_since, steps))
        return false;
    tg_attempt_offer(self->attempt->record, replay, steps);
    self->origin[0] = '\0';
    return true;
}

tg_input tg_nan_take_divergence(tg_nan_watch *self, const tg_event *event) {
    if (!tg_lifecycle_is_running(self->attempt->lifecycle))
        return TG_INPUT(NONE);
    if (ends_on_divergence(self, event))
        return TG_INPUT_KILL_AS(DIVERGED);
    if (self->origin[0])
        tg_notice("%s", self->origin);
    return TG_INPUT(NONE);
}

/* With --dir, the job's own checkpoints may lie in the run folder too. */
static bool is_our_save(const char *run_folder, const char *path) {
    static const char *const ours[] = {"adapters", TG_STORE_FOLDER, TG_OURS_WORK};
    char folder[TG_PATH_MAX];
    for (size_t i = 0; i < TG_COUNT(ours); i++)
        if (tg_path_join(folder, run_folder, ours[i], NULL) && tg_save_path_within(path, folder))
            return true;
    return false;
}

void tg_nan_take_save(tg_nan_watch *self, const char *path, int64_t step) {
    const tg_attempt_context *attempt = self->attempt;
    if (is_our_save(attempt->run->folder->path, path))
        return;
    int64_t from = attempt->record->from_step > 0 ? attempt->record->from_step : 0;
    int64_t gap = step - (self->saved_step ? self->saved_step : from);
    if (gap > self->longest_save_gap)
        self->longest_save_gap = gap;
    self->saved_step = step;
    if (self->is_nan && !self->poisoned_step)
        self->poisoned_step = step;
}

void tg_nan_take_loss(tg_nan_watch *self, int64_t nan_since) {
    self->is_nan = nan_since >= 0;
    self->announced &= self->is_nan;
    self->poisoned_step = self->is_nan && self->saved_step > nan_since ? self->saved_step : 0;
}

void tg_nan_take_origin(tg_nan_watch *self, const char *origin) {
    TG_FORMAT(self->origin, "%s", origin);
}

const char *tg_nan_origin(const tg_nan_watch *self) {
    return self->origin;
}

void tg_nan_offer(const tg_context *run) {
    tg_history *history = run->history;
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
