#include "report/account.h"

#include <math.h>

static double clamp(double value, double low, double high) {
    return fmax(low, fmin(value, high));
}

/* It was told to resume, but we saw no checkpoint. */
static bool is_blind(const tg_attempt *attempt) {
    return attempt->route == TG_ROUTE_ARGUMENTS && !attempt->from_serial;
}

static bool is_confirmed(const tg_attempt *attempt) {
    return attempt->resume != TG_RESUME_UNCONFIRMED && attempt->resume != TG_RESUME_FAILED;
}

/* The furthest that no later attempt went back on. */
typedef struct {
    int64_t step, serial;
} mark;

/* Of the work up to its last checkpoint. Where steps are not seen, checkpoints are the measure. */
static double lasting_share(const tg_attempt *attempt, mark lasting) {
    bool by_steps = attempt->saved_step != TG_NO_STEP;
    double first = fmax((double)(by_steps ? attempt->from_step : attempt->from_serial), 0);
    double last = (double)(by_steps ? attempt->saved_step : attempt->saved_serial);
    double reached = (double)(by_steps ? lasting.step : lasting.serial);
    return last > first ? clamp((reached - first) / (last - first), 0, 1) : reached > 0;
}

static void divide_work(tg_attempt_span *span, const tg_attempt *attempt, mark lasting) {
    const tg_outcome *outcome = &attempt->outcome;
    double hung = outcome->ended == TG_ENDED_HANG ? outcome->silent_seconds : 0;
    double stalled = clamp(span->end - hung, span->working, span->end);
    double saved = attempt->saved_serial == attempt->from_serial ? span->working
                   : attempt->saved_time                         ? attempt->saved_time
                                                                 : stalled;
    /* An attempt that went down with its supervisor has only its progress records. */
    span->is_unsure = !outcome->exit.words[0];
    double lost = span->is_unsure ? stalled - saved : attempt->lost_seconds;
    span->kept = clamp(fmin(saved, stalled - lost), span->working, stalled);
    span->lost = clamp(span->kept + lost, span->kept, stalled);
    span->hung = span->lost + (span->end - stalled);
    span->kept = span->working + lasting_share(attempt, lasting) * (span->kept - span->working);
}

static tg_attempt_span find_span(const tg_attempt *attempt, const tg_attempt *next, bool run_has_steps,
                                 double now, mark lasting) {
    const tg_outcome *outcome = &attempt->outcome;
    tg_attempt_span span = {.start = attempt->started};
    double end = outcome->ended == TG_ENDED_NOT_YET ? now : attempt->started + outcome->seconds;
    span.end = clamp(end, span.start, next ? next->started : end);
    bool never_began = run_has_steps && outcome->last_step == TG_NO_STEP && outcome->ended != TG_ENDED_HANG;
    span.working = clamp(never_began ? span.end : attempt->first_step_time, span.start, span.end);
    span.kept = span.lost = span.hung = span.end;
    if (next && is_blind(next))
        span.is_unsure = true;
    else if (outcome->ended != TG_ENDED_NOT_YET && outcome->ended != TG_ENDED_FINISHED)
        divide_work(&span, attempt, lasting);
    return span;
}

tg_account tg_account_reckon(const tg_history *history, double now, tg_attempt_span *spans) {
    tg_account account = {.start = history->started, .end = fmax(history->started, history->updated)};
    if (history->state == TG_RUN_RUNNING)
        account.end = fmax(account.end, now);
    bool has_steps = false, was_carried = false;
    for (int i = 0; i < history->attempt_count; i++)
        has_steps |= history->attempts[i].outcome.last_step != TG_NO_STEP;
    double *spent = account.spent;
    mark lasting = {INT64_MAX, INT64_MAX};
    for (int i = history->attempt_count - 1; i >= 0; i--) {
        const tg_attempt *attempt = &history->attempts[i];
        const tg_attempt *next = i + 1 < history->attempt_count ? attempt + 1 : NULL;
        tg_attempt_span span = spans[i] = find_span(attempt, next, has_steps, account.end, lasting);
        spent[i ? TG_SPENT_RESTARTING : TG_SPENT_STARTING] += span.working - (i ? span.start : account.start);
        spent[TG_SPENT_WORKING] += span.kept - span.working;
        spent[TG_SPENT_LOST_WORK] += span.lost - span.kept;
        spent[TG_SPENT_HUNG] += span.hung - span.lost;
        bool restarts = next ? next->automatic : history->state == TG_RUN_RUNNING;
        double until = fmax(next ? next->started : account.end, span.end);
        if (next || restarts)
            spent[restarts ? TG_SPENT_RESTARTING : TG_SPENT_STOPPED] += until - span.hung;
        account.end = fmax(account.end, span.end);
        account.unsure += span.is_unsure;
        if (was_carried && !is_blind(attempt + 1))
            account.saved += span.kept - span.working;
        /* A resume vouches for the checkpoint that it loaded, and not for the resume before that. */
        was_carried = is_confirmed(attempt) || (was_carried && span.kept == span.working);
        if (attempt->route == TG_ROUTE_FROM_ZERO)
            lasting = (mark){0};
        if (attempt->from_step != TG_NO_STEP && attempt->from_step < lasting.step)
            lasting.step = attempt->from_step;
        if (attempt->from_serial && attempt->from_serial < lasting.serial)
            lasting.serial = attempt->from_serial;
    }
    account.lost = spent[TG_SPENT_LOST_WORK] + spent[TG_SPENT_HUNG] + spent[TG_SPENT_RESTARTING];
    return account;
}
