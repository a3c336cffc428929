#include "remedy/choose.h"

#include <string.h>

#include "os/limits.h"
#include "recover/ladder.h"
#include "recover/plan.h"
#include "remedy/disk.h"
#include "remedy/gpu_wait.h"
#include "remedy/nan.h"

static void offer_file_limit(const tg_context *run) {
    tg_attempt *attempt = tg_history_last(run->history);
    /* Some programs close every possible descriptor in turn, so the system's maximum would slow them. */
    enum { AMPLE = 65536, TIMES = 8 };
    int64_t limit, most;
    tg_figure raised;
    if (attempt->verdict.cause != TG_CAUSE_RESOURCE_FILE_HANDLES || !tg_limits_files(&limit, &most) ||
        limit >= most)
        return;
    int64_t wanted = limit < AMPLE / TIMES ? AMPLE : limit * TIMES;
    TG_FORMAT(raised.text, "%lld", (long long)(wanted < most ? wanted : most));
    tg_attempt_offer(attempt, TG_FILE_LIMIT_REMEDY, raised.text);
}

void tg_remedies_offer(const tg_context *run) {
    offer_file_limit(run);
    tg_gpu_wait_offer(tg_history_last(run->history));
    tg_disk_offer(run);
    tg_nan_offer(run);
}

static const struct {
    const char *name;
    tg_remedy_action *act;
} actions[] = {
    {"wait-for-gpu", tg_gpu_wait_for_answer},
    {"wait-for-gpu-memory", tg_gpu_wait_for_memory},
    {"drop-generations", tg_disk_drop_generations},
    {"wait-for-disk", tg_disk_wait},
};

static void advise(tg_remedies *remedies) {
    tg_history *history = tg_remedies_run(remedies)->history;
    tg_offer choice;
    if (!tg_ladder_choose(history, &choice))
        return;
    for (tg_remedy_trial *trial = history->trials; trial < history->trials + history->trial_count; trial++)
        if (trial->state == TG_TRIAL_ADVISED && strcmp(trial->name, choice.name) == 0)
            return;
    const tg_remedy_trial *trial = tg_ladder_begin(history, &choice);
    if (trial)
        tg_remedies_record(remedies, trial);
}

static tg_remedy_trial *begin(tg_remedies *remedies, const tg_offer *choice) {
    tg_history *history = tg_remedies_run(remedies)->history;
    for (tg_remedy_trial *trial = history->trials; trial < history->trials + history->trial_count; trial++)
        if (tg_ladder_replaces(choice, trial))
            tg_remedies_move(remedies, trial, TG_TRIAL_WITHDRAWN);
    tg_remedy_trial *trial = tg_ladder_begin(history, choice);
    if (trial)
        tg_remedies_record(remedies, trial);
    return trial;
}

static tg_remedy_action *find_action(const char *name) {
    for (size_t i = 0; i < TG_COUNT(actions); i++)
        if (strcmp(actions[i].name, name) == 0)
            return actions[i].act;
    return NULL;
}

bool tg_remedies_plan(tg_remedies *remedies, tg_plan *plan, tg_signal *stop) {
    const tg_context *run = tg_remedies_run(remedies);
    if (run->history->settings.remedies == TG_REMEDIES_ADVISE)
        advise(remedies);
    /* An action that comes to nothing costs no attempt: the next remedy is tried at once. */
    for (;;) {
        tg_recover_plan(run->history, run->newest, plan);
        tg_remedy_trial *trial = plan->remedy.name[0] ? begin(remedies, &plan->remedy) : NULL;
        tg_remedy_action *act = trial ? find_action(trial->name) : NULL;
        if (!act)
            return true;
        tg_text detail = TG_TEXT(trial->detail);
        tg_acted acted = act(run, &detail, stop);
        trial->effect = acted == TG_ACTED_DONE ? TG_EFFECT_TAKEN : TG_EFFECT_NONE;
        tg_remedies_move(remedies, trial,
                         acted == TG_ACTED_DONE      ? TG_TRIAL_TRYING
                         : acted == TG_ACTED_IN_VAIN ? TG_TRIAL_INEFFECTIVE
                                                     : TG_TRIAL_WITHDRAWN);
        if (acted != TG_ACTED_IN_VAIN)
            return acted == TG_ACTED_DONE;
    }
}
