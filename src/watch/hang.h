/* Is this silence a hang? Pure: the caller passes the clock in, and what each look at the job found.
 *
 * Silence is the time since the last progress. Quiet is the part of it in which nothing else advanced either.
 * A job is hung when both are overdue for its phase, or sooner when the looks have long proved that nobody
 * will come. Time in which we ourselves did not run (Ctrl-Z, a sleeping laptop) counts for nothing. */
#pragma once

#include "model/outcome.h"

/* What a look makes of a silent job, weakest first. */
typedef enum {
    TG_SIGN_NONE,
    TG_SIGN_DOUBT,   /* healthy or hung, we cannot tell: quiet time runs slowly */
    TG_SIGN_HOLD,    /* it has a reason to be silent */
    TG_SIGN_ADVANCE, /* its stacks, its I/O or its children moved on */
} tg_sign;

typedef enum {
    TG_HANG_NOTHING,
    TG_HANG_EXPLAIN, /* once a silence: overdue, but the look gave a reason to wait */
    TG_HANG_WARN,    /* once a silence: it looks hung */
    TG_HANG_OVERDUE, /* for as long as it is hung */
} tg_hang_verdict;

/* Zero it, then set `hang_after`. It keeps what it has learnt from one attempt to the next. */
typedef struct {
    double hang_after; /* the user's limit for every phase; 0 to learn them */
    double patience;
    double usual_quiet[TG_PHASE_COUNT]; /* the longest that ended in progress */
    double longest_refuted;             /* the longest proof that ended in progress */
    int steps_seen;
    int processes;                          /* at the last look; a large job is looked at less often */
    double longest_silence[TG_PHASE_COUNT]; /* of this attempt, quiet or not */

    tg_phase phase;
    double clock, silence, quiet, longest_quiet;
    double proof; /* the time for which the hang was proved, less the time for which it was not */
    double doubt_until, held, looked; /* on the scale of `silence` */
    tg_sign sign;
    int looks;
    bool proved, explained, warned;
} tg_hang;

void tg_hang_start(tg_hang *hang, double patience, double now);
/* The job has moved on, by `steps` steps, and is now in `phase`. */
void tg_hang_progress(tg_hang *hang, tg_phase phase, int steps);
/* The present silence is about to end by a kill or a failure, so it says nothing of the job's pace. */
void tg_hang_learn_nothing(tg_hang *hang);
void tg_hang_looked(tg_hang *hang, tg_sign sign, bool proved);
/* Call it several times a second. */
tg_hang_verdict tg_hang_tick(tg_hang *hang, double now);
bool tg_hang_wants_look(const tg_hang *hang);
/* The silence that is overdue in the present phase. */
double tg_hang_limit(const tg_hang *hang);
/* The silence at which the job will be overdue if it stays as it is; INFINITY when it never will. */
double tg_hang_deadline(const tg_hang *hang);
bool tg_hang_is_proved(const tg_hang *hang);
