#include "base/words.h"
#include "check.h"
#include "hunt/command.h"
#include "hunt/summary.h"

static tg_hunt hunt;

static void start(int variants, int runs) {
    tg_hunt_free(&hunt);
    hunt.variant_count = variants;
    hunt.runs = runs;
    hunt.state = TG_RUN_FINISHED;
}

/* `silence` is the longest of one that finished, or the last of one that hung. */
static void add(int variant, tg_ended ended, int64_t step, double silence) {
    tg_hunt_trial trial = {.number = hunt.trial_count + 1,
                           .variant = variant,
                           .ended = ended,
                           .last_step = step,
                           .phase = step == TG_NO_STEP ? TG_PHASE_START : TG_PHASE_STEP,
                           .silent_seconds = ended == TG_ENDED_HANG ? silence : 0};
    trial.silences[trial.phase] = silence;
    CHECK(tg_hunt_add_trial(&hunt, &trial));
}

static void add_runs(int variant, int failed, int runs) {
    for (int i = 0; i < runs; i++)
        add(variant, i < failed ? TG_ENDED_HANG : TG_ENDED_FINISHED, 100, i < failed ? 45 : 1);
}

static tg_hunt_comparison compare(int variant) {
    tg_hunt_comparison all[TG_HUNT_VARIANTS];
    tg_hunt_compare(&hunt, all);
    return all[variant];
}

static tg_settings limits(int variant) {
    tg_settings settings = {0};
    tg_hunt_limits(&hunt, variant, &settings);
    return settings;
}

static void test_three_stalls_in_57_then_none_in_20_is_not_a_fix(void) {
    start(2, 57);
    add_runs(0, 3, 57);
    add_runs(1, 0, 20);
    CHECK(compare(1).difference == TG_DIFFERENCE_UNDECIDED && compare(1).runs_needed == 149);
    char buffer[4000];
    tg_text text = TG_TEXT(buffer);
    tg_hunt_describe_result(&text, &hunt, "folder");
    CHECK_CONTAINS(buffer, "3 of 57 runs failed: 5.3% (95% interval 1.1% to 14.6%)");
    CHECK_CONTAINS(buffer, "not shown to differ");
    CHECK_CONTAINS(buffer, "20 runs would all pass 33.9% of the time");
    CHECK_CONTAINS(buffer, "129 more runs of each");
}

static void test_difference_that_is_real_alone_may_not_be_among_many_variants(void) {
    start(2, 10);
    add_runs(0, 5, 10);
    add_runs(1, 0, 10);
    CHECK(compare(1).difference == TG_DIFFERENCE_LOWER);
    hunt.variant_count = 3;
    add_runs(2, 5, 10);
    CHECK(compare(1).difference == TG_DIFFERENCE_UNDECIDED && compare(1).runs_needed > 10);
    add_runs(2, 40, 40);
    CHECK(compare(2).difference == TG_DIFFERENCE_HIGHER);
}

static void test_every_round_has_each_variant_once_in_any_order(void) {
    uint64_t seed = 1;
    int first[3] = {0};
    start(3, 50);
    for (int round = 0; round < 50; round++) {
        int seen = 0;
        for (int turn = 0; turn < 3; turn++) {
            int variant = tg_hunt_next_variant(&hunt, check_random(&seed, 1000));
            CHECK(variant >= 0);
            seen |= 1 << variant;
            first[variant] += turn == 0;
            add_runs(variant, 0, 1);
        }
        CHECK(seen == 7);
    }
    CHECK(first[0] > 5 && first[1] > 5 && first[2] > 5);
    CHECK(tg_hunt_next_variant(&hunt, 0) == -1);
}

static void test_job_without_steps_gets_its_limit_from_finished_trials(void) {
    start(2, 9);
    CHECK(limits(0).hang_after == 0);
    add(0, TG_ENDED_CRASH, TG_NO_STEP, 1);
    CHECK(limits(0).hang_after == 0);
    add(0, TG_ENDED_FINISHED, TG_NO_STEP, 100);
    CHECK(limits(0).hang_after == 400 && limits(0).hunt.patience == 1);
    CHECK(limits(1).hunt.patience == 8);
    hunt.settings.hang_after = 7;
    CHECK(limits(1).hang_after == 7 && limits(1).hunt.patience == 1);
}

static void test_silence_counts_as_a_hang_only_once_a_finished_trial_shows_the_pace(void) {
    start(1, 9);
    add(0, TG_ENDED_HANG, TG_NO_STEP, 600);
    CHECK(tg_hunt_count(&hunt, 0).undecided == 1 && tg_hunt_count(&hunt, 0).count.runs == 0);
    CHECK(tg_hunt_exit_code(&hunt) == 2 && limits(0).hunt.patience == 2);
    add(0, TG_ENDED_FINISHED, TG_NO_STEP, 30);
    CHECK(tg_hunt_count(&hunt, 0).count.failed == 1 && tg_hunt_exit_code(&hunt) == 1);
}

static void test_hang_stops_counting_when_a_later_trial_comes_back_from_such_a_silence(void) {
    start(1, 9);
    add(0, TG_ENDED_HANG, 1000, 45);
    add(0, TG_ENDED_HANG, 1000, 90);
    CHECK(tg_hunt_count(&hunt, 0).count.failed == 2 && limits(0).hunt.patience == 4);
    add(0, TG_ENDED_FINISHED, 2000, 100);
    CHECK(tg_hunt_count(&hunt, 0).count.failed == 0 && tg_hunt_count(&hunt, 0).undecided == 2);
    CHECK(limits(0).hang_after == 0 && limits(0).hunt.silences[TG_PHASE_STEP] == 100);
    hunt.trials[0].limit_given = true;
    CHECK(tg_hunt_count(&hunt, 0).count.failed == 1);
}

static void test_run_is_replaced_and_tells_a_trials_own_paths(void) {
    char *command[] = {"--out=runs/exp{run}/last.pt", "{run}{run}", "--seed", NULL}, **words = NULL;
    CHECK(tg_hunt_expand(&words, command, 12));
    CHECK_TEXT(words[0], "--out=runs/exp12/last.pt");
    CHECK_TEXT(words[1], "1212");
    tg_words_free(&words);
    CHECK(tg_hunt_split_paths(&words, command));
    CHECK(tg_hunt_is_own_path(words, 1, "/home/runs/exp1/best.pt"));
    CHECK(tg_hunt_is_own_path(words, 1, "C:\\work\\exp1_"));
    CHECK(!tg_hunt_is_own_path(words, 1, "/home/runs/exp12/best.pt"));
    CHECK(!tg_hunt_is_own_path(words, 1, "/home/runs/last.pt"));
    tg_words_free(&words);
}

int main(void) {
    RUN(test_three_stalls_in_57_then_none_in_20_is_not_a_fix);
    RUN(test_difference_that_is_real_alone_may_not_be_among_many_variants);
    RUN(test_every_round_has_each_variant_once_in_any_order);
    RUN(test_job_without_steps_gets_its_limit_from_finished_trials);
    RUN(test_silence_counts_as_a_hang_only_once_a_finished_trial_shows_the_pace);
    RUN(test_hang_stops_counting_when_a_later_trial_comes_back_from_such_a_silence);
    RUN(test_run_is_replaced_and_tells_a_trials_own_paths);
    tg_hunt_free(&hunt);
}
