/* A first attempt makes steps 1 to 35, with a resume point at step 30. Each case says how the two attempts'
 * steps differ from those of a healthy job. */
#include <math.h>

#include "check.h"
#include "journal/step_log.h"
#include "recover/resume.h"

enum { FROM = 30, FAILURE = 35 };

static tg_step healthy(int32_t attempt, int64_t step) {
    return (tg_step){.attempt = attempt,
                     .step = step,
                     .flags = TG_STEP_HAS_LOSS |
                              (step == (attempt == 1 ? 1 : FROM + 1) ? TG_STEP_NEW_OPTIMIZER : 0),
                     .loss = 1.0 / (double)step,
                     .rate = 0.1,
                     .weights = (uint64_t)step,
                     .optimizer_count = step,
                     .random = 1,
                     .schedule_count = -1};
}

static bool is_again(const tg_step *step) {
    return step->attempt > 1;
}

/* What a count that was lost stands at. */
static int32_t made(const tg_step *step) {
    return (int32_t)(is_again(step) ? step->step - FROM : step->step);
}

static void same(tg_step *step) {
    (void)step;
}

static void other_data(tg_step *step) {
    step->loss += is_again(step) && step->step >= 33;
}

static void other_dropout(tg_step *step) {
    step->loss += is_again(step);
    step->random += is_again(step);
}

static void unused_random_state(tg_step *step) {
    step->random += is_again(step);
}

static void other_momentum(tg_step *step) {
    step->weights += is_again(step);
}

static void gpu_rounding(tg_step *step) {
    step->flags |= TG_STEP_ON_GPU;
    step->weights += is_again(step);
}

static void fresh_optimizer(tg_step *step) {
    step->optimizer_count = made(step);
}

static void older_checkpoint(tg_step *step) {
    step->optimizer_count -= is_again(step) ? 10 : 0;
}

static void lost_warm_up(tg_step *step) {
    step->rate = made(step) / 100.0;
}

static void lost_warm_up_on_gpu(tg_step *step) {
    gpu_rounding(step);
    step->rate = (made(step) == 1 ? (int32_t)step->step : made(step)) / 100.0;
}

static void lost_milestones(tg_step *step) {
    step->schedule_count = made(step);
    step->schedule_period = INT32_MAX;
}

static void lost_count_of_no_matter(tg_step *step) {
    step->schedule_count = made(step);
    step->schedule_period = 10;
}

static void lost_count_of_epochs(tg_step *step) {
    step->schedule_count = made(step) / 10;
    step->rate = step->step < 10 ? 0.2 : 0.1;
}

static void ignored_count(tg_step *step) {
    step->schedule_count = made(step);
    step->rate = 1.0 / (double)step->step;
}

static void by_the_clock(tg_step *step) {
    step->rate = 1 - made(step) / (is_again(step) ? 97.0 : 101.0);
}

static void plateau(tg_step *step) {
    gpu_rounding(step);
    step->rate = step->step < 10 ? 0.2 : step->step > 32 && !is_again(step) ? 0.05 : 0.1;
}

static void missed_drop(tg_step *step) {
    step->rate = step->step > 32 && !is_again(step) ? 0.05 : 0.1;
}

static void earlier_stage(tg_step *step) {
    gpu_rounding(step);
    bool is_next = is_again(step) && step->step >= 40;
    step->optimizer_count -= is_next ? 39 : 0;
    step->rate = 1.0 / (double)step->optimizer_count;
    step->flags |= is_next && step->step == 40 ? TG_STEP_NEW_OPTIMIZER : 0;
}

static void failed_by_nan(tg_step *step) {
    step->weights += !is_again(step) && step->step >= 34;
    step->loss = !is_again(step) && step->step == 35 ? NAN : step->loss;
}

static void past_its_schedule(tg_step *step) {
    step->rate = step->step > 40 ? 0 : 0.1;
}

static void unreadable(tg_step *step) {
    step->flags = 0;
    step->weights = 0;
}

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order in which a row reads */
typedef struct {
    void (*change)(tg_step *step);
    tg_resume resume;
    const char *words;
    int64_t failure; /* if not the usual */
    bool is_own, lacks_state;
} scene;

static tg_history history;
static tg_step_log records;

static const tg_attempt *judge(const scene *row, const char *doubt) {
    tg_history_free(&history);
    tg_step_log_close(&records);
    tg_step_log_open(&records, NULL, 0);
    CHECK(tg_history_add_attempt(&history) && tg_history_add_attempt(&history));
    TG_FORMAT(tg_history_last(&history)->doubt, "%s", doubt);
    tg_comparison comparison = {0};
    tg_steps earlier = {0};
    int64_t failure = row->failure ? row->failure : FAILURE;
    for (int32_t attempt = 1; attempt <= 2; attempt++) {
        if (attempt == 2) {
            tg_resume_point from = {.exists = true, .attempt = 1, .step = FROM};
            earlier = tg_steps_copy(&records.steps);
            comparison = tg_comparison_start(&earlier, &from, row->is_own);
            comparison.is_changed = tg_recover_is_changed(&history, &comparison);
            comparison.lacks_state = row->lacks_state;
        }
        for (int64_t number = attempt == 1 ? 1 : FROM + 1; number <= failure + (attempt == 2 ? 20 : 0);
             number++) {
            tg_step step = healthy(attempt, number);
            row->change(&step);
            step.settings = (uint32_t)(step.rate * 1e9);
            CHECK(tg_step_log_add(&records, &step));
            if (attempt == 2)
                tg_comparison_add(&comparison, &step);
        }
    }
    tg_claim_of_resume claim = {.resume = row->lacks_state ? TG_RESUME_APPROXIMATE : TG_RESUME_EXACT};
    tg_recover_judge_resume(&history, &claim, &comparison,
                            tg_recover_stops_for_lost_state(&history, &comparison));
    free(earlier.all);
    return tg_history_last(&history);
}

static void test_each_difference_is_judged_and_named(void) {
    static const scene rows[] = {
        {same, TG_RESUME_EXACT, .words = "5 steps (31 to 35) agree"},
        {same, TG_RESUME_EXACT, "100,000 steps (31 to 100,030) agree", .failure = FROM + 100000},
        {same, TG_RESUME_EXACT, "a sample of 31 to 300,000", .failure = 300000},
        {same, TG_RESUME_CONFIRMED, "no step to compare", .failure = FROM},
        {same, TG_RESUME_APPROXIMATE, "5 steps", .lacks_state = true},
        {unreadable, TG_RESUME_CONFIRMED, .words = "no step to compare"},
        {failed_by_nan, TG_RESUME_EXACT, .words = "3 steps (31 to 33)"},
        {other_data, TG_RESUME_APPROXIMATE, .words = "2 steps agree, but its loss is 1.03 at step 33"},
        {other_dropout, TG_RESUME_APPROXIMATE, "its checkpoint may lack the random state", .is_own = true},
        {unused_random_state, TG_RESUME_CONFIRMED, .words = "its random state is not the same"},
        {other_momentum, TG_RESUME_APPROXIMATE, .words = "the optimizer's state"},
        {gpu_rounding, TG_RESUME_APPROXIMATE, .words = "GPU kernels"},
        {fresh_optimizer, TG_RESUME_FAILED, .words = "is 1 at step 31, and was 31 the first time"},
        {fresh_optimizer, TG_RESUME_APPROXIMATE, "its checkpoint lacks the optimizer's", .is_own = true},
        {older_checkpoint, TG_RESUME_APPROXIMATE, .words = "did not go on from that very step"},
        {lost_warm_up, TG_RESUME_FAILED, .words = "is 0.01 at step 31, and was 0.31 the first time"},
        {lost_warm_up, TG_RESUME_APPROXIMATE, "its checkpoint lacks the state of the schedule",
         .is_own = true},
        {lost_warm_up_on_gpu, TG_RESUME_FAILED, .words = "is 0.02 at step 32"},
        {lost_milestones, TG_RESUME_FAILED, .words = "lacks the scheduler's state"},
        {lost_milestones, TG_RESUME_APPROXIMATE, "and was 30 at step 30", .failure = FROM},
        {lost_count_of_no_matter, TG_RESUME_EXACT, .words = "5 steps"},
        {lost_count_of_epochs, TG_RESUME_FAILED, .words = "is 0 at step 31, and was 3 the first time"},
        {ignored_count, TG_RESUME_APPROXIMATE, .words = "may lack the scheduler's state"},
        {by_the_clock, TG_RESUME_APPROXIMATE, "the clock", .lacks_state = true},
        {plateau, TG_RESUME_APPROXIMATE, "is 0.1 at step 33", .lacks_state = true},
        {missed_drop, TG_RESUME_APPROXIMATE, .words = "is 0.1 at step 33"},
        {missed_drop, TG_RESUME_FAILED, "is 0.1 at step 33", .lacks_state = true},
        {earlier_stage, TG_RESUME_APPROXIMATE, "at step 40", .failure = 45},
        {past_its_schedule, TG_RESUME_APPROXIMATE, "a learning rate of 0 from step 41", .is_own = true},
    };
    for (size_t at = 0; at < TG_COUNT(rows); at++) {
        const tg_attempt *attempt = judge(&rows[at], "");
        printf("  %zu: %s\n", at, attempt->resume_detail);
        CHECK_TEXT(tg_resume_name(attempt->resume), tg_resume_name(rows[at].resume));
        CHECK_CONTAINS(attempt->resume_detail, rows[at].words);
        CHECK(records.steps.count <= TG_STEP_LOG_MOST);
    }
}

static void test_edited_code_is_neither_exact_nor_stopped(void) {
    CHECK(judge(&(scene){.change = same}, "train.py was edited")->resume == TG_RESUME_APPROXIMATE);
    const tg_attempt *attempt = judge(&(scene){.change = lost_warm_up}, "train.py was edited");
    CHECK(attempt->resume == TG_RESUME_APPROXIMATE);
    CHECK_TEXT(attempt->resume_detail,
               "train.py was edited; its learning rate is 0.01 at step 31, and was 0.31 the first time");
}

static void test_a_new_remedy_excuses_other_rates(void) {
    judge(&(scene){.change = same}, "");
    tg_comparison comparison = {.attempt = 1};
    tg_remedy_trial *trial = tg_history_add_trial(&history, "eager-all", "");
    trial->first = 1;
    CHECK(tg_recover_stops_for_lost_state(&history, &comparison));
    trial->first = 2;
    CHECK(!tg_recover_stops_for_lost_state(&history, &comparison));
}

static tg_resume judge_counters(const char *start, const char *was, const char *is) {
    char detail[800];
    tg_text text = TG_TEXT(detail);
    tg_probe probes[] = {{.attempt = 1, .step = 1}, {.attempt = 1, .step = 31}, {.attempt = 2, .step = 31}};
    const char *counters[] = {start, was, is};
    history.probe_count = 0;
    for (int at = 0; at < 3; at++)
        TG_FORMAT(probes[at].counters, "%s", counters[at]);
    tg_history_add_probe(&history, &probes[0]);
    tg_history_add_probe(&history, &probes[1]);
    return tg_recover_judge_first_step(&history, &(tg_comparison){.attempt = 1, .from = FROM}, &probes[2],
                                       true, false, &text);
}

static void test_a_loop_has_started_again_if_all_its_counters_have(void) {
    judge(&(scene){.change = same}, "");
    CHECK(judge_counters("i=0 epoch=0 at=0 ", "i=0 epoch=3 at=0 ", "i=0 epoch=0 at=3 ") ==
          TG_RESUME_APPROXIMATE);
    CHECK(judge_counters("i=0 epoch=0 at=0 ", "i=0 epoch=3 at=0 ", "i=0 epoch=3 at=3 ") == TG_RESUME_EXACT);
    CHECK(judge_counters("i=0 step=0 ", "i=30 step=30 ", "i=0 step=30 ") == TG_RESUME_EXACT);
    CHECK(judge_counters("i=0 ", "i=30 ", "") == TG_RESUME_EXACT);
    CHECK(judge_counters("i", "= ", " ") == TG_RESUME_EXACT);
}

int main(void) {
    RUN(test_each_difference_is_judged_and_named);
    RUN(test_edited_code_is_neither_exact_nor_stopped);
    RUN(test_a_new_remedy_excuses_other_rates);
    RUN(test_a_loop_has_started_again_if_all_its_counters_have);
    tg_step_log_close(&records);
    tg_history_free(&history);
    return 0;
}
