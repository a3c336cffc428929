#include "base/history.h"

#include <stdlib.h>
#include <string.h>

#include "base/words.h"

tg_attempt *tg_history_add_attempt(tg_history *history) {
    tg_attempt *all = realloc(history->attempts, ((size_t)history->attempt_count + 1) * sizeof *all);
    if (!all)
        return NULL;
    history->attempts = all;
    tg_attempt *attempt = memset(&all[history->attempt_count++], 0, sizeof *attempt);
    attempt->number = history->attempt_count;
    attempt->from_step = attempt->saved_step = attempt->outcome.last_step = TG_NO_STEP;
    attempt->patience = 1;
    return attempt;
}

tg_attempt *tg_history_last(const tg_history *history) {
    return history->attempt_count ? &history->attempts[history->attempt_count - 1] : NULL;
}

void tg_history_add_probe(tg_history *history, const tg_probe *probe) {
    if (probe->attempt == 1 && probe->step == 1)
        history->first_probe = *probe;
    if (history->probe_count == TG_HISTORY_PROBES)
        memmove(history->probes, history->probes + 1, (size_t)--history->probe_count * sizeof *probe);
    history->probes[history->probe_count++] = *probe;
}

const tg_probe *tg_history_find_probe(const tg_history *history, int attempt, int64_t step) {
    for (int i = 0; i < history->probe_count; i++)
        if (history->probes[i].attempt == attempt && history->probes[i].step == step)
            return &history->probes[i];
    return NULL;
}

void tg_settings_free(tg_settings *settings) {
    tg_words_free(&settings->command);
    tg_words_free(&settings->variables);
    tg_words_free(&settings->resume_with);
    tg_words_free(&settings->checkpoints);
    tg_words_free(&settings->watches);
}

void tg_history_free(tg_history *history) {
    tg_settings_free(&history->settings);
    free(history->attempts);
    history->attempts = NULL;
    history->attempt_count = 0;
}

const char *tg_run_state_name(tg_run_state state) {
    static const char *const names[] = {"running", "finished", "failed", "interrupted"};
    return names[state];
}
