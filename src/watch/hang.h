/* Is this silence a hang? Pure: the caller passes the clock in, and what each survey found.
 *
 * Silence is the time since the last progress. Quiet is the part of it in which nothing else advanced either.
 * A job is hung when both are overdue for its phase. Time in which we ourselves did not run (Ctrl-Z, a
 * sleeping laptop) counts for neither. */
#pragma once

#include "model/outcome.h"

/* What a survey makes of a silent job, weakest first. */
typedef enum {
    TG_SIGN_NONE,
    TG_SIGN_DOUBT,   /* healthy or hung, we cannot tell: quiet time runs slowly */
    TG_SIGN_HOLD,    /* it has a reason to be silent */
    TG_SIGN_ADVANCE, /* its stacks, its I/O or its children moved on */
} tg_sign;

typedef enum {
    TG_HANG_NOTHING,
    TG_HANG_EXPLAIN, /* once a silence: overdue, but the survey gave a reason to wait */
    TG_HANG_WARN,    /* once a silence: it looks hung */
    TG_HANG_OVERDUE, /* for as long as it is hung */
} tg_hang_verdict;

/* Zero it, then set `hang_after`. It keeps what it has learnt from one attempt to the next. */
typedef struct {
    double hang_after; /* the user's limit for every phase; 0 to learn them */
    double patience;
    double usual_quiet[TG_PHASE_COUNT]; /* the longest that ended in progress */
    int steps_seen;
    int processes; /* that the last survey looked at; a large job is surveyed less often */
    double longest_silence[TG_PHASE_COUNT]; /* of this attempt, quiet or not */

    tg_phase phase;
    double clock, silence, quiet, longest_quiet;
    double doubt_until, surveyed; /* on the scale of `silence` */
    tg_sign sign;
    int surveys;
    bool explained, warned;
} tg_hang;

void tg_hang_start(tg_hang *hang, double patience, double now);
/* The job has moved on, by `steps` steps, and is now in `phase`. */
void tg_hang_progress(tg_hang *hang, tg_phase phase, int steps);
void tg_hang_surveyed(tg_hang *hang, tg_sign sign);
/* Call it several times a second. */
tg_hang_verdict tg_hang_tick(tg_hang *hang, double now);
bool tg_hang_wants_survey(const tg_hang *hang);
/* The silence that is overdue in the present phase. */
double tg_hang_limit(const tg_hang *hang);
