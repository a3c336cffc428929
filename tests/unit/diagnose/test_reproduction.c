#include "diagnose/reproduction.h"

#include "base/text.h"
#include "check.h"
#include "rules/amend.h"

static const char cudnn[] = "RuntimeError: cuDNN error: CUDNN_STATUS_INTERNAL_ERROR";
static const tg_rerun_findings passing = {.stage = TG_STAGE_DONE, .passes = 5};
static const tg_rerun_findings failing = {.stage = TG_STAGE_DONE, .failures = 5, .error = cudnn};
static const tg_rerun_findings differing = {.stage = TG_STAGE_DONE, .passes = 5, .differences = 2};
static tg_attempt attempt;
static const tg_verdict *const verdict = &attempt.verdict;

/* A cuDNN error, with the GPU this many percent full. */
static void fail_at(int percent) {
    memset(&attempt, 0, sizeof attempt);
    TG_FORMAT(attempt.outcome.exception, "%s", cudnn);
    TG_FORMAT(attempt.reproduction.error, "%s", cudnn);
    TG_FORMAT(attempt.reproduction.operation, "conv2d");
    attempt.reproduction.memory = (tg_gauge){percent, 100};
    tg_amend_cause(&attempt.verdict, TG_CAUSE_LIBRARY_CUDNN, TG_POSSIBLE);
    tg_amend_alternative(&attempt.verdict, TG_CAUSE_RESOURCE_GPU_MEMORY);
    tg_amend_evidence(&attempt.verdict, cudnn, "");
}

static tg_rerun alone(const tg_rerun_findings *findings, int percent) {
    tg_rerun result = {.on_gpu = true, .memory = {percent, 100}};
    tg_reproduction_classify(findings, attempt.reproduction.error, &result);
    return result;
}

static bool shows(const tg_rerun_findings *here, int percent, const tg_rerun_findings *twin, tg_cause cause,
                  tg_confidence confidence) {
    attempt.reproduction.alone = alone(here, percent);
    if (twin)
        attempt.reproduction.on_twin = alone(twin, 2);
    tg_reproduction_judge(&attempt, "run/reproducer.py");
    return verdict->cause == cause && verdict->confidence == confidence;
}

static void test_failing_alone_with_room_is_a_library_bug_even_if_the_gpu_had_been_full(void) {
    fail_at(99);
    tg_amend_cause(&attempt.verdict, TG_CAUSE_RESOURCE_GPU_MEMORY, TG_POSSIBLE);
    CHECK(shows(&failing, 2, NULL, TG_CAUSE_LIBRARY_CUDNN, TG_LIKELY));
    CHECK_CONTAINS(verdict->evidence[1].text, "conv2d failed the same way every time, on a GPU with room");
    CHECK_CONTAINS(verdict->next_steps[0], "Report it with run/reproducer.py");
}

static void test_crashing_alone_counts_as_failing(void) {
    fail_at(10);
    tg_rerun_findings crash = {.stage = TG_STAGE_OPERATION, .exit = {TG_EXIT_FAULT, 139, "SIGSEGV"}};
    CHECK(shows(&crash, 2, NULL, TG_CAUSE_LIBRARY_CUDNN, TG_LIKELY));
    CHECK_CONTAINS(verdict->evidence[1].text, "crashed");
}

static void test_failing_alone_on_a_crowded_gpu_shows_no_bug(void) {
    fail_at(99);
    CHECK(shows(&failing, 90, NULL, TG_CAUSE_LIBRARY_CUDNN, TG_POSSIBLE));
    CHECK(!tg_reproduction_wants_twin(&attempt.reproduction.alone));
    CHECK(!strstr(verdict->next_steps[0], "Report"));
}

static void test_passing_alone_is_memory_only_if_the_gpu_had_been_full(void) {
    fail_at(99);
    CHECK(shows(&passing, 2, NULL, TG_CAUSE_RESOURCE_GPU_MEMORY, TG_LIKELY));
    CHECK_CONTAINS(verdict->evidence[1].text, "99% full");
    CHECK(verdict->alternatives[0].cause == TG_CAUSE_LIBRARY_CUDNN);
    fail_at(60);
    CHECK(shows(&passing, 2, NULL, TG_CAUSE_LIBRARY_CUDNN, TG_POSSIBLE));
    fail_at(99); /* an error that a lack of memory does not give */
    attempt.verdict.alternative_count = 0;
    CHECK(shows(&passing, 2, NULL, TG_CAUSE_LIBRARY_CUDNN, TG_POSSIBLE));
}

static void test_the_card_is_likely_only_once_its_twin_has_passed(void) {
    tg_rerun_findings sometimes = {.stage = TG_STAGE_DONE, .passes = 3, .failures = 2, .error = cudnn};
    fail_at(10);
    CHECK(shows(&differing, 2, NULL, TG_CAUSE_HARDWARE_GPU, TG_POSSIBLE));
    fail_at(10);
    CHECK(shows(&sometimes, 2, NULL, TG_CAUSE_HARDWARE_GPU, TG_POSSIBLE));
    CHECK_CONTAINS(verdict->evidence[1].text, "failed in 2 of 5 runs");
    fail_at(10);
    CHECK(shows(&differing, 2, &passing, TG_CAUSE_HARDWARE_GPU, TG_LIKELY));
    fail_at(10);
    CHECK(shows(&failing, 2, &passing, TG_CAUSE_HARDWARE_GPU, TG_LIKELY));
    fail_at(10);
    CHECK(shows(&differing, 2, &differing, TG_CAUSE_LIBRARY_CUDNN, TG_LIKELY));
}

static void test_one_card_does_not_clear_itself(void) {
    fail_at(10);
    tg_amend_cause(&attempt.verdict, TG_CAUSE_HARDWARE_GPU, TG_LIKELY);
    CHECK(shows(&failing, 2, NULL, TG_CAUSE_HARDWARE_GPU, TG_LIKELY));
}

static void test_a_broken_install_is_no_bug_in_the_operation(void) {
    tg_rerun_findings control = {.stage = TG_STAGE_CONTROL, .failures = 1, .error = cudnn};
    fail_at(10);
    CHECK(shows(&control, 2, NULL, TG_CAUSE_ENVIRONMENT_LIBRARY_MISMATCH, TG_POSSIBLE));
    fail_at(99);
    CHECK(shows(&control, 99, NULL, TG_CAUSE_RESOURCE_GPU_MEMORY, TG_LIKELY));
}

static void test_another_error_or_no_ending_shows_nothing(void) {
    tg_rerun_findings other = {
        .stage = TG_STAGE_DONE, .failures = 5, .error = "TypeError: conv2d() received"};
    tg_rerun_findings late = {.stage = TG_STAGE_OPERATION, .passes = 1, .stopped = "it took too long"};
    tg_rerun_findings no_start = {.exit = {TG_EXIT_FAULT, 139, "SIGSEGV"}};
    fail_at(99);
    CHECK(shows(&other, 2, NULL, TG_CAUSE_LIBRARY_CUDNN, TG_POSSIBLE));
    fail_at(99);
    CHECK(shows(&late, 2, NULL, TG_CAUSE_LIBRARY_CUDNN, TG_POSSIBLE));
    CHECK(shows(&no_start, 2, NULL, TG_CAUSE_LIBRARY_CUDNN, TG_POSSIBLE));
    CHECK(verdict->evidence_count == 1);
}

static void test_only_a_librarys_own_error_is_worth_a_run(void) {
    fail_at(10);
    CHECK(tg_reproduction_is_worth_running(&attempt));
    attempt.verdict.cause = TG_CAUSE_CODE_BAD_INDEX;
    CHECK(!tg_reproduction_is_worth_running(&attempt));
    const char *others[] = {"RuntimeError: mat1 and mat2 shapes cannot be multiplied (3x5 and 6x7)",
                            "RuntimeError: CUDA error: out of memory"};
    for (size_t i = 0; i < TG_COUNT(others); i++) {
        fail_at(10);
        TG_FORMAT(attempt.reproduction.error, "%s", others[i]);
        CHECK(!tg_reproduction_is_worth_running(&attempt));
    }
}

static void test_an_assert_behind_a_librarys_error_is_replayed_and_one_on_the_cpu_is_not(void) {
    fail_at(10);
    CHECK(!tg_reproduction_wants_replay(&attempt));
    attempt.verdict.cause = TG_CAUSE_CODE_BAD_INDEX;
    CHECK(tg_reproduction_wants_replay(&attempt));
    TG_FORMAT(attempt.reproduction.error, "RuntimeError: index 12 is out of bounds for dimension 0");
    CHECK(!tg_reproduction_wants_replay(&attempt));
}

int main(void) {
    RUN(test_failing_alone_with_room_is_a_library_bug_even_if_the_gpu_had_been_full);
    RUN(test_crashing_alone_counts_as_failing);
    RUN(test_failing_alone_on_a_crowded_gpu_shows_no_bug);
    RUN(test_passing_alone_is_memory_only_if_the_gpu_had_been_full);
    RUN(test_the_card_is_likely_only_once_its_twin_has_passed);
    RUN(test_one_card_does_not_clear_itself);
    RUN(test_a_broken_install_is_no_bug_in_the_operation);
    RUN(test_another_error_or_no_ending_shows_nothing);
    RUN(test_only_a_librarys_own_error_is_worth_a_run);
    RUN(test_an_assert_behind_a_librarys_error_is_replayed_and_one_on_the_cpu_is_not);
    return 0;
}
