#include "model/outcome.h"

#include <stddef.h>

static const struct {
    const char *name, *words;
} phases[TG_PHASE_COUNT + 1] = {
    [TG_PHASE_START] = {"start", "while starting"},
    [TG_PHASE_DATA] = {"data", "while waiting for a batch"},
    [TG_PHASE_STEP] = {"step", "inside a step"},
    [TG_PHASE_BETWEEN] = {"between", "between steps"},
    [TG_PHASE_EVALUATE] = {"evaluate", "while evaluating"},
    [TG_PHASE_SAVE] = {"save", "while saving"},
    [TG_PHASE_EXIT] = {"exit", "while exiting"},
};

const char *tg_ended_name(int ended) {
    static const char *const names[] = {"", "finished", "crash", "hang", "interrupted", NULL};
    return names[ended];
}

const char *tg_phase_name(int phase) {
    return phases[phase].name;
}

const char *tg_phase_description(tg_phase phase) {
    return phases[phase].words;
}
