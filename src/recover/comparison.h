/* The steps between a resume point and the failure run twice. This compares each with its first time, in the
 * attempt that made the resume point, and says what the differences mean. Pure.
 *
 * Another loss or other weights follow from other data, random numbers or rounding, and the training is still
 * the one that was asked for. A schedule or a count that starts again makes it another training. But rates
 * may rightly follow the clock or the loss, so it takes more than a difference to show that state was lost:
 * a count that began again, or a rate that went back to one which the run had left behind. */
#pragma once

#include "base/text.h"
#include "model/plan.h"
#include "model/step.h"

typedef struct {
    bool found;
    bool is_lost;    /* only the loss of some state explains it */
    tg_step was, is; /* the first time, and now */
} tg_difference;

typedef struct {
    tg_steps earlier;
    int32_t attempt;     /* that made the resume point */
    int64_t from, until; /* the steps after `from`, up to `until`, run twice */
    bool is_own;         /* the script loads its own checkpoint */
    bool is_changed;     /* the job is not quite the one that it was, which may explain any difference */
    bool lacks_state;    /* our resume has said that it may not have restored everything */

    int64_t last;             /* the newest step that has been added */
    int64_t compared, agreed; /* steps; the second counts those before the result first differed */
    int64_t first_compared, last_compared;
    bool saw_loss, saw_weights;
    int searches;     /* through all the earlier records */
    int at_rate_zero; /* records in a row */
    int64_t rate_zero_since;
    tg_difference result, random, optimizer, schedule, settings;
} tg_comparison;

/* `steps` are the records of the earlier attempts, and must outlive the comparison. */
tg_comparison tg_comparison_start(const tg_steps *steps, const tg_resume_point *from, bool is_own);
/* Takes each record of the resumed attempt, in order. */
void tg_comparison_add(tg_comparison *comparison, const tg_step *step);
/* Whether steps that will run twice have yet to come. */
bool tg_comparison_is_open(const tg_comparison *comparison);
/* Whether state has been lost that changes the training. */
bool tg_comparison_shows_loss(const tg_comparison *comparison);
/* TG_RESUME_EXACT, TG_RESUME_APPROXIMATE or TG_RESUME_CONFIRMED, and the reason. */
tg_resume tg_comparison_judge(const tg_comparison *comparison, tg_text *detail);
