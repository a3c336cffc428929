#include "diagnose/recall.h"

#include <string.h>

#include "base/text.h"

/* A crash that comes this soon, and before any step, may be a script that tests a crash, so it says
 * nothing about the machine. */
static const double memory_seconds = 30 * 24 * 3600, at_once_seconds = 30;

tg_past_failure tg_recall_describe(const tg_outcome *outcome, uint64_t fingerprint, double now) {
    tg_past_failure failure = {.time = now};
    if (outcome->place[0])
        failure.place = tg_text_hash(TG_HASH_START, outcome->place, strlen(outcome->place));
    /* Outside any module, as in compiled kernels, an address changes from one attempt to the next. */
    uint64_t within = outcome->fault.pid && outcome->fault.module[0] ? outcome->fault.offset : failure.place;
    failure.site = tg_text_hash(fingerprint, &within, sizeof within);
    const tg_fault *fault = &outcome->fault;
    if (fault->pid && !fault->sent && fault->core >= 0 && fault->core < TG_CPUS_MAX) {
        failure.has_core = true;
        failure.cpu = failure.core = fault->core;
        failure.chance = 1;
        failure.address = fault->address;
        failure.offset = fault->offset;
        TG_FORMAT(failure.module, "%s", fault->module);
    }
    return failure;
}

static bool is_recent(const tg_past_failure *other, const tg_past_failure *failure) {
    return failure->time - other->time < memory_seconds;
}

int tg_recall_repeats(const tg_past_failure *failure, const tg_past_failure *past, int count) {
    int repeats = 0;
    for (int i = 0; i < count; i++)
        repeats += past[i].site == failure->site && is_recent(&past[i], failure);
    return repeats;
}

/* One bad pointer can show as a segfault today and as a corrupt heap tomorrow, so the same line is enough. */
static bool recurs(const tg_past_failure *failure, const tg_past_failure *past, int count) {
    for (const tg_past_failure *other = past; other < past + count; other++)
        if (other != failure &&
            (other->site == failure->site || (failure->place && other->place == failure->place)))
            return true;
    return false;
}

int tg_recall_choose(const tg_past_failure *failure, const tg_past_failure *past, int count,
                     tg_verdict earlier[TG_RECALL_MOST]) {
    int chosen = 0;
    if (recurs(failure, past, count))
        return 0;
    for (const tg_past_failure *other = past; other < past + count && chosen < TG_RECALL_MOST; other++) {
        if (!is_recent(other, failure) || other->cause == TG_CAUSE_CODE_ERROR || other->at_once ||
            recurs(other, past, count))
            continue;
        tg_verdict *verdict = memset(&earlier[chosen++], 0, sizeof *earlier);
        verdict->cause = other->cause;
        verdict->evidence_count = 1;
        TG_FORMAT(verdict->evidence[0].text, "%s", other->text);
    }
    return chosen;
}

bool tg_recall_complete(tg_past_failure *failure, const tg_outcome *outcome, const tg_verdict *verdict) {
    /* A pattern's verdict opens with its reason, and this failure's own line comes next. */
    int own = verdict->evidence_count > 1 && !verdict->evidence[0].line && !verdict->evidence[0].meaning[0];
    failure->cause = verdict->cause;
    TG_FORMAT(failure->text, "%s", verdict->evidence[own].text);
    failure->at_once = outcome->last_step <= 0 && outcome->seconds < at_once_seconds &&
                       verdict->cause != TG_CAUSE_LIBRARY_COMPILER;
    switch (verdict->cause) {
    case TG_CAUSE_HARDWARE_CPU:
    case TG_CAUSE_HARDWARE_RAM:
    case TG_CAUSE_LIBRARY_COMPILER:
    case TG_CAUSE_LIBRARY_RUNTIME:
        return true;
    case TG_CAUSE_UNKNOWN:
    case TG_CAUSE_CODE_ERROR:
    case TG_CAUSE_ENVIRONMENT_LIBRARY_MISMATCH:
        return outcome->fault.pid || outcome->exit.kind == TG_EXIT_FAULT;
    default:
        return false;
    }
}
