#include "recover/comparison.h"

#include <math.h>

enum {
    FIRST_STEPS = 8,        /* after a resume, in which each of the job's optimizers makes its first */
    MOST_SEARCHES = 16,     /* a schedule by the clock differs at every step */
    STEPS_AT_RATE_ZERO = 8, /* a schedule may rightly end with a few */
    MOST_OPTIMIZERS = 16,
};
/* Losses that differ by a smaller share than this were only rounded differently. */
static const double rounding = 1e-4;

static size_t count_up_to(const tg_steps *steps, int32_t attempt, int64_t step) {
    return tg_steps_count_before(steps, &(tg_step){.attempt = attempt, .step = step, .part = UINT16_MAX});
}

tg_comparison tg_comparison_start(const tg_steps *steps, const tg_resume_point *from, bool is_own) {
    tg_comparison self = {.earlier = *steps,
                          .attempt = from->attempt,
                          .from = from->step,
                          .until = from->step,
                          .last = from->step,
                          .is_own = is_own};
    if (!from->exists || from->step == TG_NO_STEP)
        return self;
    size_t start = count_up_to(steps, from->attempt, from->step);
    size_t end = count_up_to(steps, from->attempt, INT64_MAX), sound = end;
    /* The steps of a NaN that ended the attempt are the failure itself, and so is the one that led to it. */
    while (sound > start && isnan(steps->all[sound - 1].loss))
        sound--;
    sound -= sound < end && sound > start;
    if (sound > start)
        self.until = steps->all[sound - 1].step;
    return self;
}

static const tg_step *find_first_time(const tg_comparison *self, const tg_step *is) {
    tg_step wanted = {.attempt = self->attempt, .step = is->step, .part = is->part};
    size_t at = tg_steps_count_before(&self->earlier, &wanted);
    if (is->step <= self->from || is->step > self->until || at == self->earlier.count)
        return NULL;
    return tg_step_precedes(&wanted, &self->earlier.all[at]) ? NULL : &self->earlier.all[at];
}

/* The last record of the same optimizer before the resume point, or NULL. */
static const tg_step *find_at_resume_point(const tg_comparison *self, const tg_step *is) {
    size_t end = self->earlier.all ? count_up_to(&self->earlier, self->attempt, self->from) : 0;
    for (size_t at = end; at > 0 && end - at < MOST_OPTIMIZERS; at--)
        if (self->earlier.all[at - 1].optimizer == is->optimizer &&
            self->earlier.all[at - 1].step <= self->from)
            return &self->earlier.all[at - 1];
    return NULL;
}

/* Whether the optimizer had these settings before the resume point, in the first `within` steps of the run or
 * of its own. */
static bool had_settings(const tg_comparison *self, const tg_step *is, int64_t within) {
    const tg_step *end = self->earlier.all + count_up_to(&self->earlier, self->attempt, self->from);
    for (const tg_step *old = self->earlier.all; old < end; old++)
        if (old->optimizer == is->optimizer && old->settings == is->settings && old->step <= self->from &&
            (old->step <= within || (old->optimizer_count > 0 && old->optimizer_count <= within)))
            return true;
    return false;
}

static bool had_other_settings(const tg_comparison *self, const tg_step *was) {
    const tg_step *end = self->earlier.all + count_up_to(&self->earlier, self->attempt, self->from);
    for (const tg_step *old = self->earlier.all; old < end; old++)
        if (old->optimizer == was->optimizer && old->settings != was->settings)
            return true;
    return false;
}

/* Keeps the first difference, or the first that shows a loss. */
static void note(tg_difference *difference, const tg_step *was, const tg_step *is, bool is_lost) {
    if (!difference->found || (is_lost && !difference->is_lost))
        *difference = (tg_difference){.found = true, .is_lost = is_lost, .was = *was, .is = *is};
}

static bool began_again(int64_t was, int64_t is, int64_t made) {
    return is >= 0 && is <= made && is < was;
}

static bool schedule_differs(const tg_step *was, const tg_step *is) {
    int64_t gap = (int64_t)was->schedule_count - is->schedule_count;
    return was->schedule_count >= 0 && is->schedule_count >= 0 &&
           (is->schedule_period > 0 ? gap % is->schedule_period : gap) != 0;
}

static void compare_counts(tg_comparison *self, const tg_step *was, const tg_step *is) {
    int64_t made = is->step - self->from;
    if (was->optimizer_count > 0 && is->optimizer_count > 0 && was->optimizer_count != is->optimizer_count)
        note(&self->optimizer, was, is, began_again(was->optimizer_count, is->optimizer_count, made));
    if (!schedule_differs(was, is) || self->schedule.found)
        return;
    /* Whether the script's own function heeds the count shows in the next steps' rates. One that is called
     * once an epoch may not be called in those steps, so there it is enough that the rate has ever moved. */
    bool is_seldom_called = 2 * (int64_t)was->schedule_count <= self->from;
    bool matters = is->schedule_period > 0 || (is_seldom_called && had_other_settings(self, was));
    note(&self->schedule, was, is, matters && began_again(was->schedule_count, is->schedule_count, made));
}

static void compare_settings(tg_comparison *self, const tg_step *was, const tg_step *is) {
    if (was->settings == is->settings || self->searches == MOST_SEARCHES)
        return;
    self->searches++;
    /* If the results differed first, the rate may be answering them, as a plateau scheduler's does.
     * Then only a return to the schedule's start, right after the resume, shows a loss. */
    bool came_first = !self->result.found ||
                      (self->settings.found && !tg_step_precedes(&self->result.is, &self->settings.is));
    const tg_step *left = find_at_resume_point(self, is);
    bool stayed = left && left->settings == is->settings,
         had_stayed = left && left->settings == was->settings;
    int64_t made = is->step - self->from;
    bool went_back = !stayed && (came_first || made <= FIRST_STEPS) &&
                     had_settings(self, is, came_first ? INT64_MAX : made + 1);
    bool missed_a_change = !self->settings.found && came_first && (stayed || had_stayed);
    note(&self->settings, was, is, went_back || (missed_a_change && self->lacks_state));
}

static bool both_have_loss(const tg_step *was, const tg_step *is) {
    return was->flags & is->flags & TG_STEP_HAS_LOSS;
}

static bool loss_differs(const tg_step *was, const tg_step *is) {
    return both_have_loss(was, is) && was->loss != is->loss && !(isnan(was->loss) && isnan(is->loss));
}

static void compare_results(tg_comparison *self, const tg_step *was, const tg_step *is) {
    bool have_weights = was->weights && is->weights;
    if (!have_weights && !both_have_loss(was, is))
        return;
    self->saw_weights |= have_weights;
    self->saw_loss |= both_have_loss(was, is);
    if (is->step != self->last_compared) {
        self->first_compared = self->compared ? self->first_compared : is->step;
        self->last_compared = is->step;
        self->compared++;
    }
    if (was->random && is->random && was->random != is->random)
        note(&self->random, was, is, false);
    if (self->result.found)
        return;
    if (loss_differs(was, is) || (have_weights && was->weights != is->weights))
        note(&self->result, was, is, false);
    self->agreed = self->compared - self->result.found;
}

/* With no first time to compare, a scheduler that is back at its start beside an optimizer that is not may
 * also be a new stage of the training. So it is named, and proves no loss. */
static void look_at_new_step(tg_comparison *self, const tg_step *is) {
    const tg_step *left = find_at_resume_point(self, is);
    int64_t made = is->step - self->from;
    if (left && !self->compared && left->schedule_count > made && schedule_differs(left, is) &&
        is->schedule_count <= made && (is->optimizer_count > made || is->optimizer_count < 0))
        note(&self->schedule, left, is, false);
}

void tg_comparison_add(tg_comparison *self, const tg_step *is) {
    self->last = is->step;
    if (self->is_own && self->at_rate_zero < STEPS_AT_RATE_ZERO) {
        self->rate_zero_since = self->at_rate_zero ? self->rate_zero_since : is->step;
        const tg_step *left = is->rate == 0 && is->step > self->until ? find_at_resume_point(self, is) : NULL;
        self->at_rate_zero = left && left->rate > 0 ? self->at_rate_zero + 1 : 0;
    }
    bool is_opening = (is->flags & TG_STEP_NEW_OPTIMIZER) && is->step - self->from <= FIRST_STEPS;
    const tg_step *was = find_first_time(self, is);
    if (!was) {
        if (is_opening)
            look_at_new_step(self, is);
        return;
    }
    /* Once the results differ, a loss scaler may skip other steps, and a stage may end at another. */
    if (was->optimizer == is->optimizer && (is_opening || !self->result.found))
        compare_counts(self, was, is);
    if (was->optimizer == is->optimizer)
        compare_settings(self, was, is);
    compare_results(self, was, is);
}

bool tg_comparison_is_open(const tg_comparison *self) {
    return self->last < self->until;
}

bool tg_comparison_shows_loss(const tg_comparison *self) {
    return self->optimizer.is_lost || self->schedule.is_lost || self->settings.is_lost;
}

static void add_clause(tg_text *text, const char *words) {
    tg_text_add(text, "%s%s", text->length ? "; " : "", words);
}

static void add_lack(tg_text *text, const tg_comparison *self, bool is_sure, const char *what) {
    if (self->is_changed)
        return;
    tg_text_add(text, ", so %s %s %s", self->is_own ? "its checkpoint" : "what we restored",
                is_sure ? "lacks" : "may lack", what);
}

static void add_counts(tg_text *text, const tg_difference *difference, int64_t was, int64_t is) {
    tg_text_add(text, " is %s at step %s, and was %s ", tg_text_count(is).text,
                tg_text_count(difference->is.step).text, tg_text_count(was).text);
    if (difference->was.step == difference->is.step)
        tg_text_add(text, "the first time");
    else
        tg_text_add(text, "at step %s", tg_text_count(difference->was.step).text);
}

/* With as many digits as it takes to tell the two apart. */
static void add_values(tg_text *text, const tg_difference *difference, double was, double is) {
    int digits = (int)fmin(fmax(2 - log10(fabs(is - was) / fmax(fabs(is), fabs(was))), 4), 17);
    tg_text_add(text, " is %.*g at step %s, and was %.*g the first time", digits, is,
                tg_text_count(difference->is.step).text, digits, was);
}

static void add_optimizer(tg_text *text, const tg_comparison *self) {
    const tg_difference *it = &self->optimizer;
    add_clause(text, "its optimizer's count of steps");
    add_counts(text, it, it->was.optimizer_count, it->is.optimizer_count);
    if (it->is_lost)
        add_lack(text, self, true, "the optimizer's state");
    else
        tg_text_add(text, ", so it did not go on from that very step");
}

static void add_schedule(tg_text *text, const tg_comparison *self) {
    const tg_difference *it = &self->schedule;
    add_clause(text, "its learning-rate scheduler's count");
    add_counts(text, it, it->was.schedule_count, it->is.schedule_count);
    add_lack(text, self, it->is_lost || self->settings.is_lost, "the scheduler's state");
}

static void add_settings(tg_text *text, const tg_comparison *self) {
    const tg_difference *it = &self->settings;
    if (it->was.rate != it->is.rate) {
        add_clause(text, "its learning rate");
        add_values(text, it, it->was.rate, it->is.rate);
    } else {
        add_clause(text, "a group's learning rate, momentum or weight decay differs at step ");
        tg_text_add(text, "%s", tg_text_count(it->is.step).text);
    }
    if (self->schedule.found)
        return;
    add_lack(text, self, it->is_lost, "the state of the schedule: a scheduler, or a counter");
    if (!it->is_lost && !self->is_changed)
        tg_text_add(text, ". A rate that follows the loss or the clock differs too");
}

static void add_result(tg_text *text, const tg_comparison *self) {
    const tg_difference *it = &self->result;
    const tg_step *was = &it->was, *is = &it->is;
    add_clause(text, "");
    if (self->agreed)
        tg_text_add(text, "%s step%s, but ", tg_text_count(self->agreed).text,
                    self->agreed == 1 ? " agrees" : "s agree");
    if (loss_differs(was, is)) {
        tg_text_add(text, "its loss");
        add_values(text, it, was->loss, is->loss);
    } else {
        tg_text_add(text, "step %s gave other weights than the first time", tg_text_count(is->step).text);
    }
    bool is_slight = !loss_differs(was, is) || fabs(is->loss - was->loss) <= rounding * fabs(was->loss);
    bool has_same_loss = both_have_loss(was, is) && !loss_differs(was, is);
    if (self->random.found && self->random.is.step <= is->step && !has_same_loss) {
        add_lack(text, self, false,
                 "the random state, which sets the data's order, augmentation and dropout");
    } else if (is_slight && is->flags & TG_STEP_ON_GPU) {
        tg_text_add(text, ". GPU kernels may not be deterministic");
    } else if (has_same_loss) {
        tg_text_add(text, ", from the same loss");
        add_lack(text, self, false, "the optimizer's state, unless sums were only rounded differently");
    } else if (is_slight && both_have_loss(was, is)) {
        tg_text_add(text, ", as when sums are rounded differently");
    } else {
        add_lack(text, self, false,
                 "its place in the data, a random state, or something that the loss depends on");
    }
}

static void add_agreement(tg_text *text, const tg_comparison *self) {
    if (self->compared == 1)
        tg_text_add(text, "1 step (%s) agrees with its", tg_text_count(self->last_compared).text);
    else
        tg_text_add(text, "%s steps (%s%s to %s) agree with their", tg_text_count(self->compared).text,
                    self->last_compared - self->first_compared >= self->compared ? "a sample of " : "",
                    tg_text_count(self->first_compared).text, tg_text_count(self->last_compared).text);
    tg_text_add(text, " first time in %s",
                !self->saw_weights ? "loss and learning rate"
                : self->saw_loss   ? "loss, learning rate and sampled weights"
                                   : "learning rate and sampled weights");
}

tg_resume tg_comparison_judge(const tg_comparison *self, tg_text *detail) {
    /* The rest follows from a checkpoint of another step. */
    bool is_misplaced = self->optimizer.found && !self->optimizer.is_lost;
    if (self->optimizer.found)
        add_optimizer(detail, self);
    if (self->schedule.found && !is_misplaced)
        add_schedule(detail, self);
    if (self->settings.found && !is_misplaced)
        add_settings(detail, self);
    bool is_explained = self->optimizer.found ||
                        (self->settings.found && !tg_step_precedes(&self->result.is, &self->settings.is));
    if (self->result.found && !is_explained && !tg_comparison_shows_loss(self))
        add_result(detail, self);
    if (self->at_rate_zero == STEPS_AT_RATE_ZERO && !self->schedule.found && !self->settings.found) {
        add_clause(detail, "it trains on at a learning rate of 0 from step ");
        tg_text_add(detail, "%s, past the end of its schedule", tg_text_count(self->rate_zero_since).text);
        add_lack(detail, self, false, "the counter of its loop");
    }
    if (detail->length)
        return TG_RESUME_APPROXIMATE;
    if (!self->compared) {
        tg_text_add(detail, tg_comparison_is_open(self) ? "no step has been compared with its first time yet"
                                                        : "there is no step to compare with its first time");
        return TG_RESUME_CONFIRMED;
    }
    add_agreement(detail, self);
    if (!self->random.found)
        return TG_RESUME_EXACT;
    tg_text_add(detail, ", but its random state is not the same, and later steps may draw on that");
    return TG_RESUME_CONFIRMED;
}
