/* What readings of the machine, and its earlier failures, do to a verdict. */
#include "base/text.h"
#include "diagnose/recall.h"
#include "explain.h"
#include "watch/gpus.h"

static tg_outcome segfault(const char *module, uint64_t offset, const char *place) {
    tg_outcome outcome = {.ended = TG_ENDED_CRASH,
                          .seconds = 600,
                          .exit = {TG_EXIT_FAULT, 139, "SIGSEGV (segmentation fault)"},
                          .fault = {.pid = 5, .code = 139, .offset = offset},
                          .readings.cpu = "Intel(R) Core(TM) i9-14900K"};
    TG_FORMAT(outcome.fault.module, "%s", module);
    TG_FORMAT(outcome.place, "%s", place);
    return outcome;
}

static tg_past_failure past[16];
static int past_count;

/* As the supervisor does it. */
static const tg_verdict *fail_on(int day, const char *log, tg_outcome outcome) {
    static tg_verdict earlier[TG_RECALL_MOST], verdict;
    tg_past_failure failure = tg_recall_describe(&outcome, 1, day * 86400.0);
    outcome.readings.repeats = tg_recall_repeats(&failure, past, past_count);
    int count = tg_recall_choose(&failure, past, past_count, earlier);
    tg_diagnose_with_history(read_text(log), &outcome, earlier, count, &verdict);
    if (tg_recall_complete(&failure, &outcome, &verdict))
        past[past_count++] = failure;
    return &verdict;
}

#define TORCH "/env/site-packages/torch/lib/libtorch_cpu.so"

static void test_one_bug_is_not_blamed_on_a_suspect_cpu_however_it_shows(void) {
    past_count = 0;
    static const char *const logs[] = {"", "", "free(): invalid pointer\n", ""};
    for (size_t i = 0; i < TG_COUNT(logs); i++)
        CHECK_CAUSE(fail_on(0, logs[i], segfault(TORCH, i / 2, "train.py:9 in step")), "library.runtime");
    /* Editing the script moves the line, but not the instruction. */
    past_count = 0;
    static const char *const places[] = {"a.py:1 in f", "a.py:2 in f", "a.py:3 in f"};
    for (size_t i = 0; i < TG_COUNT(places); i++)
        CHECK_CAUSE(fail_on(0, "", segfault(TORCH, 1, places[i])), "library.runtime");
}

static void test_crashes_that_move_point_to_a_suspect_cpu_for_a_month(void) {
    past_count = 0;
    CHECK_CAUSE(fail_on(0, "", segfault(TORCH, 1, "a.py:1 in f")), "library.runtime");
    CHECK_CAUSE(fail_on(0, "", segfault(TORCH, 4, "d.py:4 in i")), "library.runtime");
    const tg_verdict *third = fail_on(0, "free(): invalid pointer\n", segfault(TORCH, 5, "e.py:5 in j"));
    CHECK_CAUSE(third, "library.runtime");
    CHECK_CONTAINS(third->evidence[third->evidence_count - 1].text, "2 crashes elsewhere");
    CHECK_CAUSE(fail_on(0, "", segfault(TORCH, 6, "f.py:6 in k")), "library.runtime");
    const tg_verdict *verdict = fail_on(1, "", segfault(TORCH, 2, "b.py:2 in g"));
    CHECK_CAUSE(verdict, "hardware.cpu");
    CHECK(verdict->confidence == TG_POSSIBLE);
    CHECK_CAUSE(fail_on(40, "", segfault(TORCH, 3, "c.py:3 in h")), "library.runtime");
}

static void test_a_corrupt_heap_makes_the_hardware_no_more_than_possible(void) {
    past_count = 0;
    static const char *const logs[] = {"", "free(): invalid pointer\n", "SystemError: unknown opcode\n"};
    for (int i = 0; i < 9; i++) {
        char place[32];
        TG_FORMAT(place, "train.py:%d in f", i);
        const tg_verdict *verdict = fail_on(0, logs[i % 3], segfault(TORCH, (uint64_t)i, place));
        CHECK(verdict->confidence == TG_POSSIBLE);
        if (i < 4)
            continue;
        CHECK_CAUSE(verdict, "hardware.cpu");
        CHECK(verdict->alternatives[0].cause == TG_CAUSE_LIBRARY_RUNTIME);
        CHECK_CONTAINS(verdict->evidence[verdict->evidence_count - 1].meaning, "a bug that corrupts memory");
    }
}

static void test_scripts_that_crash_at_once_never_add_up(void) {
    past_count = 0;
    static const char *const logs[] = {"", "free(): invalid pointer\n", "Illegal instruction\n"};
    for (int i = 0; i < 9; i++) {
        tg_outcome outcome = segfault("/lib/libc.so.6", (uint64_t)i, "");
        outcome.seconds = 1;
        CHECK(fail_on(0, logs[i % 3], outcome)->cause != TG_CAUSE_HARDWARE_CPU);
    }
}

static void test_a_fault_in_the_jobs_own_extension_is_its_own_error(void) {
    past_count = 0;
    for (int line = 0; line < 3; line++) {
        char place[32];
        TG_FORMAT(place, "train.py:%d in f", line);
        CHECK_CAUSE(fail_on(0, "", segfault("/home/me/project/ops.so", (uint64_t)line, place)), "code.error");
    }
}

static void test_a_kill_with_memory_nearly_gone_is_not_cleared_by_the_count(void) {
    tg_outcome outcome = {.ended = TG_ENDED_CRASH, .exit = {TG_EXIT_KILLED, 137, "SIGKILL (killed)"}};
    outcome.readings.gauges[TG_GAUGE_MEMORY] = (tg_gauge){20, 100};
    CHECK_CAUSE(explain("", &outcome), "resource.host-memory");
    outcome.readings.oom_counted = true;
    CHECK_CAUSE(explain("", &outcome), "external.signal");
    outcome.readings.gauges[TG_GAUGE_MEMORY].used = 96;
    CHECK_CAUSE(explain("", &outcome), "resource.host-memory");
}

static void test_a_machine_that_is_full_of_everything_does_not_explain_a_typo(void) {
    tg_outcome outcome = {.ended = TG_ENDED_CRASH, .exit = {TG_EXIT_CODE, 1, "exit code 1"}};
    outcome.readings = (tg_readings){.oom_counted = true,
                                     .oom_kills = 1,
                                     .gpu_lost = true,
                                     .gpu_ecc_errors = 1,
                                     .system_log = "mce: [Hardware Error]: Machine check events logged\n"};
    for (int kind = 0; kind < TG_GAUGE_COUNT; kind++)
        outcome.readings.gauges[kind] = (tg_gauge){100, 100};
    const tg_verdict *verdict = explain("NameError: name 'x' is not defined\n", &outcome);
    CHECK_CAUSE(verdict, "code.error");
    CHECK(verdict->evidence_count == 1);
}

static void test_the_events_of_windows_are_understood(void) {
    static const char *const cases[][3] = {
        {"the display driver stopped responding and was reset", "CUDA error: unknown error\n",
         "environment.driver"},
        {"WHEA: a corrected Machine Check Exception", "access violation\n", "hardware.cpu"},
        {"WHEA: a corrected error in memory", "access violation\n", "hardware.ram"},
        {"Windows diagnosed a low virtual memory condition", "Couldn't open shared event\n",
         "resource.host-memory"}};
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        tg_outcome outcome = {.ended = TG_ENDED_CRASH, .exit = {TG_EXIT_CODE, 1, "exit code 1"}};
        TG_FORMAT(outcome.readings.system_log, "%s\n", cases[i][0]);
        const tg_verdict *verdict = explain(cases[i][1], &outcome);
        CHECK_CAUSE(verdict, cases[i][2]);
        CHECK(strcmp(verdict->evidence[0].text, cases[i][0]) == 0 ||
              strcmp(verdict->evidence[1].text, cases[i][0]) == 0);
    }
}

static int64_t gpu_memory_seen(const char *visible, int64_t pid) {
    static const tg_gpu_sample sample = {
        .count = 2,
        .devices = {{.uuid = "GPU-aa", .memory = {10, 100}},
                    {.uuid = "GPU-bb", .memory = {99, 100}, .process_count = 1, .processes = {{7, 99}}}}};
    tg_gpus gpus = {.visible = visible};
    tg_recent recent = {0};
    tg_readings readings = {0};
    tg_gpus_add(&gpus, &sample, &pid, 1, 1, &recent);
    tg_recent_report(&recent, 0, &readings);
    return readings.gauges[TG_GAUGE_GPU_MEMORY].used;
}

static void test_a_neighbours_full_gpu_is_not_taken_for_the_jobs(void) {
    CHECK(gpu_memory_seen(NULL, 8) == 10);
    CHECK(gpu_memory_seen(NULL, 7) == 99);
    CHECK(gpu_memory_seen("1", 8) == 99 && gpu_memory_seen("GPU-b", 8) == 99);
    CHECK(gpu_memory_seen("", 8) == 0);
}

int main(void) {
    RUN(test_one_bug_is_not_blamed_on_a_suspect_cpu_however_it_shows);
    RUN(test_crashes_that_move_point_to_a_suspect_cpu_for_a_month);
    RUN(test_a_corrupt_heap_makes_the_hardware_no_more_than_possible);
    RUN(test_scripts_that_crash_at_once_never_add_up);
    RUN(test_a_fault_in_the_jobs_own_extension_is_its_own_error);
    RUN(test_a_kill_with_memory_nearly_gone_is_not_cleared_by_the_count);
    RUN(test_a_machine_that_is_full_of_everything_does_not_explain_a_typo);
    RUN(test_the_events_of_windows_are_understood);
    RUN(test_a_neighbours_full_gpu_is_not_taken_for_the_jobs);
}
