#include "watch/hang.h"

#include <math.h>
#include <string.h>

/* 45 s leaves time to take the stacks and import PyTorch again within 90. */
static const double least_limit[TG_PHASE_COUNT] = {
    [TG_PHASE_START] = 600,    [TG_PHASE_DATA] = 45,  [TG_PHASE_STEP] = 45, [TG_PHASE_BETWEEN] = 45,
    [TG_PHASE_EVALUATE] = 180, [TG_PHASE_SAVE] = 300, [TG_PHASE_EXIT] = 45,
};
static const double pace_margin = 4;
/* A look is one sample, so a proof is believed once it has stood for several. */
static const double least_proof = 10;
static const double longest_tick = 1, longest_lateness = 30;
static const double quiet_to_warn = 0.5, quiet_to_kill = 0.75; /* shares of the limit */
/* How many times slower quiet time runs in doubt. It stretches the user's own limit by ten minutes at most.
 */
static const double doubt_learnt = 40, doubt_given = 15, doubt_given_seconds = 600;
/* A look takes up to a millisecond for each process, so this keeps looks to about 1% of a core. */
static const double seconds_per_process = 0.08;
enum { STEPS_TO_LEARN = 3, LEAST_LOOKS = 3 };

bool tg_hang_is_proved(const tg_hang *hang) {
    return hang->proof >= least_proof;
}

static double limit_of_phase(const tg_hang *hang) {
    if (hang->hang_after > 0)
        return hang->hang_after * hang->patience;
    bool warming_up = hang->steps_seen < STEPS_TO_LEARN && hang->phase != TG_PHASE_EXIT;
    double least = least_limit[warming_up ? TG_PHASE_START : hang->phase];
    return fmax(least, pace_margin * hang->usual_quiet[hang->phase]) * hang->patience;
}

/* The phase, the pace and the patience allow for a job that is only slow, which a proof rules out. */
double tg_hang_limit(const tg_hang *hang) {
    if (hang->hang_after > 0 || !tg_hang_is_proved(hang))
        return limit_of_phase(hang);
    return fmin(limit_of_phase(hang), fmax(least_limit[TG_PHASE_STEP], pace_margin * hang->longest_refuted));
}

/* The time that counts towards the limit. */
static double counted(const tg_hang *hang) {
    return tg_hang_limit(hang) < limit_of_phase(hang) ? hang->proof : hang->quiet;
}

/* On a swamped machine the next look comes late, and until then the last one stands. */
static double slowness(const tg_hang *hang) {
    if (hang->silence >= hang->doubt_until &&
        (hang->sign != TG_SIGN_DOUBT || hang->silence - hang->looked >= longest_lateness))
        return 1;
    return hang->hang_after > 0 ? fmin(doubt_given, 1 + doubt_given_seconds / tg_hang_limit(hang))
                                : doubt_learnt;
}

double tg_hang_deadline(const tg_hang *hang) {
    double limit = tg_hang_limit(hang), left = (quiet_to_kill * limit - counted(hang)) * slowness(hang);
    return hang->sign >= TG_SIGN_HOLD ? INFINITY : fmax(limit, hang->silence + left);
}

static void begin_silence(tg_hang *hang, tg_phase phase) {
    hang->phase = phase;
    hang->silence = hang->quiet = hang->longest_quiet = hang->proof = 0;
    hang->doubt_until = hang->held = hang->looked = 0;
    hang->sign = TG_SIGN_NONE;
    hang->looks = 0;
    hang->proved = hang->explained = hang->warned = false;
}

void tg_hang_start(tg_hang *hang, double patience, double now) {
    hang->patience = patience;
    hang->clock = now;
    memset(hang->longest_silence, 0, sizeof hang->longest_silence);
    begin_silence(hang, TG_PHASE_START);
}

void tg_hang_progress(tg_hang *hang, tg_phase phase, int steps) {
    hang->usual_quiet[hang->phase] = fmax(hang->usual_quiet[hang->phase], hang->longest_quiet);
    hang->longest_refuted = fmax(hang->longest_refuted, hang->proof);
    if (hang->steps_seen < STEPS_TO_LEARN)
        hang->steps_seen += steps;
    begin_silence(hang, phase);
}

void tg_hang_learn_nothing(tg_hang *hang) {
    hang->longest_quiet = hang->proof = 0;
}

void tg_hang_looked(tg_hang *hang, tg_sign sign, bool proved) {
    hang->looks++;
    hang->looked = hang->silence;
    hang->sign = sign;
    hang->proved = proved && sign == TG_SIGN_NONE;
    if (hang->proved)
        hang->doubt_until = 0;
    if (sign >= TG_SIGN_HOLD) {
        hang->quiet = hang->proof = 0;
        hang->held = hang->silence;
    }
    /* A look is one sample: a job that polls is now and then caught awake. */
    if (sign == TG_SIGN_DOUBT)
        hang->doubt_until = hang->silence + fmax(tg_hang_limit(hang) / 4, 1);
    /* Only now, since the wait for the first look says nothing of the job's pace. */
    hang->longest_quiet = fmax(hang->longest_quiet, hang->quiet);
}

bool tg_hang_wants_look(const tg_hang *hang) {
    double limit = tg_hang_limit(hang),
           interval = fmin(limit / 12, fmax(limit / 120, 1 + hang->silence / 60));
    interval = fmax(interval, fmin(limit / 8, hang->processes * seconds_per_process));
    return hang->silence >= fmin(limit / 8, 5) && hang->silence - hang->looked >= fmin(interval, 10);
}

tg_hang_verdict tg_hang_tick(tg_hang *hang, double now) {
    double elapsed = fmin(now - hang->clock, longest_tick);
    hang->quiet += elapsed / slowness(hang);
    hang->proof = fmax(0, hang->proof + (hang->proved ? elapsed : -elapsed));
    hang->clock = now;
    hang->silence += elapsed;
    hang->longest_silence[hang->phase] = fmax(hang->longest_silence[hang->phase], hang->silence);
    double limit = tg_hang_limit(hang);

    /* On a swamped machine looks come late; on a wedged driver they never come back. */
    double unseen = hang->silence - hang->looked;
    if ((hang->looks < LEAST_LOOKS || unseen > fmax(limit / 6, 0.5)) && unseen < limit + 30)
        return TG_HANG_NOTHING;
    if (!hang->warned && counted(hang) >= quiet_to_warn * limit && hang->silence >= 2 * limit / 3) {
        hang->warned = true;
        return TG_HANG_WARN;
    }
    if (hang->silence < limit)
        return TG_HANG_NOTHING;
    if (counted(hang) >= quiet_to_kill * limit)
        return TG_HANG_OVERDUE;
    /* A doubt between two holds would state a limit that does not apply. */
    bool doubt_lasts = hang->sign == TG_SIGN_DOUBT && hang->silence - hang->held >= limit / 2;
    if (!hang->explained && (doubt_lasts || hang->sign == TG_SIGN_HOLD)) {
        hang->explained = true;
        return TG_HANG_EXPLAIN;
    }
    return TG_HANG_NOTHING;
}
