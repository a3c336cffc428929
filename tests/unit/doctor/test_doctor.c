/* The doctor's decisions, on hardware and installs that are made up. */
#include "check.h"

#include "doctor/advisories.h"
#include "doctor/child_watchdog.h"
#include "doctor/inventory.h"
#include "doctor/patterns.h"
#include "doctor/ram.h"
#include "doctor/records.h"
#include "doctor/system.h"
#include "doctor/workloads.h"

static tg_checkup checkup;
static const tg_doctor_request request;
static const tg_exam full = {&request, &checkup, false}, quiet = {&request, &checkup, true};
static const int64_t megabyte = 1000000;

/* The last check of that name, or NULL. */
static const tg_check *find(const char *name) {
    for (int i = checkup.count - 1; i >= 0; i--)
        if (strcmp(checkup.checks[i].name, name) == 0)
            return &checkup.checks[i];
    return NULL;
}

static const tg_check *named(const char *name) {
    const tg_check *check = find(name);
    CHECK(check);
    return check;
}

static tg_check_result result_of(const char *name) {
    return named(name)->result;
}

static void test_workloads_give_their_answers_and_notice_one_bit(void) {
    tg_workloads *workloads = tg_workloads_new();
    for (tg_workload workload = 0; workload < TG_WORKLOAD_COUNT; workload++) {
        CHECK(tg_workloads_run(workloads, workload, true) != tg_workload_answer(workload));
        CHECK(tg_workloads_run(workloads, workload, false) == tg_workload_answer(workload));
    }
    tg_workloads_free(workloads);
}

static void test_every_pass_finds_any_stuck_bit_in_its_pattern_or_the_inverse(void) {
    static uint64_t words[1024];
    uint64_t seed = 7;
    for (uint64_t pass = 0; pass < 200; pass++) {
        tg_pattern_words pattern = tg_pattern_choose(pass, check_random(&seed, 5000));
        uint64_t at = check_random(&seed, 1024), bit = UINT64_C(1) << check_random(&seed, 64), found = 0;
        for (int side = 0; side < 2; side++, pattern = tg_pattern_invert(pattern)) {
            tg_pattern_fill(words, 1024, pattern);
            CHECK(tg_pattern_check(words, 1024, pattern).count == 0);
            words[at] |= bit;
            tg_mismatch wrong = tg_pattern_check(words, 1024, pattern);
            CHECK(!wrong.count || (wrong.index == at && (wrong.expected ^ wrong.found) == bit));
            found += wrong.count;
        }
        CHECK(found == 1);
    }
    tg_pattern_fill(words, 1024, tg_pattern_choose(0, 1));
    CHECK(tg_pattern_check(words, 1024, tg_pattern_choose(0, 2)).count == 1024); /* a write gone astray */
}

/* Ten looks a second, until it has an answer. */
static tg_child_watchdog_answer keep_vigil(double cpu_share, bool asleep, int looks_per_beat,
                                           double *seconds) {
    tg_child_watchdog vigil = {.spin_limit = 2, .silence_limit = 30};
    tg_child_watchdog_answer answer = TG_CHILD_WATCHDOG_WAIT;
    for (int i = 1; i <= 1000 && answer == TG_CHILD_WATCHDOG_WAIT; i++) {
        *seconds = i * 0.1;
        answer = tg_child_watchdog_feed(&vigil, &(tg_child_watchdog_look){0.1, (uint64_t)(i / looks_per_beat),
                                                                          *seconds * cpu_share, asleep});
    }
    return answer;
}

static void test_a_hang_is_told_from_a_child_that_is_starved_or_stopped(void) {
    double seconds;
    CHECK(keep_vigil(1, false, 5000, &seconds) == TG_CHILD_WATCHDOG_SPINNING && seconds < 2.2);
    CHECK(keep_vigil(0.1, false, 5000, &seconds) == TG_CHILD_WATCHDOG_SPINNING && seconds > 19);
    CHECK(keep_vigil(0, true, 5000, &seconds) == TG_CHILD_WATCHDOG_STUCK);
    CHECK(keep_vigil(0, false, 5000, &seconds) == TG_CHILD_WATCHDOG_NOT_RUNNING);
    CHECK(keep_vigil(0.001, false, 200, &seconds) == TG_CHILD_WATCHDOG_WAIT);
    tg_child_watchdog paused = {.spin_limit = 2, .silence_limit = 30};
    CHECK(tg_child_watchdog_feed(&paused, &(tg_child_watchdog_look){.seconds = 0.25, .cpu_seconds = 600}) ==
          TG_CHILD_WATCHDOG_WAIT);
}

/* Errors as (core, address) pairs, on a machine whose CPUs 2 and 3 are one core. */
static tg_check judge_ram(int count, const int errors[][2], int clean_controls, int relapses) {
    static tg_ram_shared board;
    tg_cores cores = {0};
    for (int cpu = 0; cpu < 4; cpu++) {
        tg_cpus_add(&cores.online, cpu);
        cores.cpus[cpu].core = (int16_t)(cpu & ~1);
    }
    tg_ram_share *share = &board.shares[1];
    *share = (tg_ram_share){.bytes = 1 << 30,
                            .passes = 1,
                            .wrong_words = (uint64_t)count,
                            .clean_controls = clean_controls,
                            .relapses = relapses,
                            .error_count = count};
    for (int i = 0; i < count; i++)
        share->errors[i] =
            (tg_ram_error){.core = errors[i][0], .address = (uint64_t)errors[i][1], .found = 1};
    return tg_ram_judge(&board, &(tg_child_end){.ending = TG_CHILD_FINISHED}, &cores, "A CPU");
}

static void test_errors_that_follow_a_core_are_told_from_those_that_follow_an_address(void) {
    const int scattered[][2] = {{2, 0x1000}, {2, 0x9000}, {2, 0x5000}, {0, 0x7000}};
    const int one_line[][2] = {{2, 0x1000}, {2, 0x1008}, {2, 0x1000}, {0, 0x1010}};
    CHECK(judge_ram(0, scattered, 0, 0).result == TG_CHECK_PASSED);
    tg_check check = judge_ram(3, scattered, 3, 2);
    CHECK(check.part == TG_PART_CPU && check.cpu_count == 2 && check.cpus[0] == 2 && check.cpus[1] == 3);
    check = judge_ram(4, one_line, 0, 2);
    CHECK(check.part == TG_PART_RAM && check.result == TG_CHECK_FAILED);
    CHECK_CONTAINS(check.summary, "follow an address");
    /* A weak cell that happened to fail under one core; a burst that never came back; no other core tried;
     * and errors everywhere. */
    const tg_check unclear[] = {judge_ram(3, one_line, 3, 2), judge_ram(3, scattered, 3, 0),
                                judge_ram(3, scattered, 0, 6), judge_ram(4, scattered, 2, 2)};
    for (size_t i = 0; i < TG_COUNT(unclear); i++) {
        CHECK(unclear[i].part == TG_PART_RAM && unclear[i].result == TG_CHECK_FAILED &&
              !unclear[i].cpu_count);
        CHECK_CONTAINS(unclear[i].summary, "neither");
    }
}

static tg_check_result advise(const char *name, int model, uint32_t microcode) {
    tg_cpu_identity cpu = {.vendor = "GenuineIntel", .family = 6, .model = model, .microcode = microcode};
    TG_FORMAT(cpu.name, "Intel(R) Core(TM) %s", name);
    checkup.count = 0;
    tg_advisories_judge(&quiet, &cpu);
    int spoken = checkup.count;
    tg_advisories_judge(&full, &cpu);
    CHECK(spoken == (result_of("advisories") == TG_CHECK_WARNING));
    return result_of("advisories");
}

static void test_intels_advisory_covers_desktop_parts_and_new_microcode_clears_none(void) {
    CHECK(advise("i9-14900KF", 183, 0x129) == TG_CHECK_WARNING);
    CHECK_CONTAINS(named("advisories")->evidence, "https://");
    CHECK(advise("i7-13700", 183, 0x12B) == TG_CHECK_WARNING);
    CHECK(advise("i5-13600K", 183, 0x12F) == TG_CHECK_NOTE);
    CHECK_CONTAINS(named("advisories")->summary, "clears no CPU");
    CHECK(advise("i9-13900KS", 183, UINT32_MAX) == TG_CHECK_NOTE);
    CHECK_CONTAINS(named("advisories")->summary, "cannot be read");
    CHECK(advise("i9-14900HX", 183, 0x120) == TG_CHECK_PASSED);
    CHECK(advise("i9-13900T", 183, 0x120) == TG_CHECK_PASSED);
    CHECK(advise("i3-13100", 183, 0x120) == TG_CHECK_PASSED);
    CHECK(advise("i9-12900K", 151, 0x2C) == TG_CHECK_PASSED);
    CHECK(advise("i7-6700K", 94, 0x9E) == TG_CHECK_WARNING);
    CHECK(advise("i7-6700K", 94, 0xF0) == TG_CHECK_PASSED);
}

static void test_the_instant_checks_speak_only_of_what_would_stop_a_job(void) {
    tg_system_state state = {
        .settings = {1024, 4096, 0, 2}, .driver = {"580.65", "580.65"}, .has_nvidia_card = true};
    state.gauges[TG_GAUGE_SHARED_MEMORY] = (tg_gauge){0, 67 * megabyte};
    state.gauges[TG_GAUGE_DISK] = (tg_gauge){98000 * megabyte, 100000 * megabyte};
    tg_memory_errors errors = {.counted = true, .corrected = 5000};
    checkup.count = 0;
    tg_system_judge(&quiet, &state);
    tg_records_judge_ecc(&quiet, &errors, &errors);
    CHECK(checkup.count == 0);
    tg_system_judge(&full, &state);
    tg_records_judge_ecc(&full, &errors, &errors);
    const char *warned[] = {"shared-memory", "disk", "page-file", "ecc"};
    for (size_t i = 0; i < TG_COUNT(warned); i++)
        CHECK(result_of(warned[i]) == TG_CHECK_WARNING);
    CHECK(result_of("descriptors") == TG_CHECK_PASSED && result_of("display-timeout") == TG_CHECK_NOTE);

    checkup.count = 0;
    state.gauges[TG_GAUGE_DISK].used = state.gauges[TG_GAUGE_DISK].limit - megabyte;
    state.gauges[TG_GAUGE_COMMIT] = (tg_gauge){15900 * megabyte, 16000 * megabyte};
    state.settings.open_files = 64;
    TG_FORMAT(state.driver.installed, "580.95");
    tg_system_judge(&quiet, &state);
    CHECK(checkup.count == 4 && find("disk") && find("commit") && find("descriptors") &&
          find("driver-update"));
}

static void test_ecc_errors_during_the_test_count_for_more(void) {
    tg_memory_errors before = {true, 3, 0};
    tg_records_judge_ecc(&full, &before, &before);
    CHECK(result_of("ecc") == TG_CHECK_PASSED);
    tg_records_judge_ecc(&full, &before, &(tg_memory_errors){true, 4, 0});
    CHECK(result_of("ecc") == TG_CHECK_WARNING);
    tg_records_judge_ecc(&full, &before, &(tg_memory_errors){true, 3, 1});
    CHECK(result_of("ecc") == TG_CHECK_FAILED);
}

static void test_a_line_of_the_systems_log_blames_one_part_or_none(void) {
    static const struct {
        const char *line;
        tg_part part;
    } lines[] = {{"mce: [Hardware Error]: CPU 4: Machine Check: 0 Bank 0: 8000004000050005", TG_PART_CPU},
                 {"WHEA: a corrected Machine Check Exception (event 19 in the System log)", TG_PART_CPU},
                 {"EDAC MC0: 1 CE memory read error on DIMM#0", TG_PART_RAM},
                 {"NVRM: Xid (PCI:0000:01:00): 79, pid=0, GPU has fallen off the bus.", TG_PART_GPU},
                 {"NVRM: Xid (PCI:0000:01:00): 31, pid=7, name=python, MMU Fault", TG_PART_COUNT},
                 {"EDAC MC: Ver: 3.0.0", TG_PART_COUNT}};
    tg_matcher *matcher = tg_matcher_new(tg_rules(), TG_MATCH_WHOLE_LOGS);
    for (size_t i = 0; i < TG_COUNT(lines); i++)
        for (tg_part part = TG_PART_CPU; part < TG_PART_COUNT; part++)
            CHECK(tg_records_line_blames(matcher, lines[i].line, part) == (part == lines[i].part));
    tg_matcher_free(matcher);
}

#define FACT "\ntrainguard-fact "

static void judge_install(const char *facts, int driver, int capability) {
    static tg_inventory inventory;
    static tg_gpu_survey survey = {.count = 1};
    char output[2000];
    TG_FORMAT(output,
              FACT "torch 2.7.0" FACT "cuda 12.8" FACT "cudnn_built 9.7.1" FACT "cudnn_loaded 9.10.0" FACT
                   "doing nothing%s",
              facts);
    survey.driver_cuda = driver;
    survey.gpus[0].capability = capability;
    checkup.count = 0;
    memset(&inventory, 0, sizeof inventory);
    for (const char *line = strtok(output, "\n"); line; line = strtok(NULL, "\n"))
        tg_inventory_read_line(&inventory, line);
    tg_inventory_judge(&full, &inventory, &survey);
}

static void test_a_build_is_held_against_the_driver_and_the_gpu(void) {
    static const struct {
        int capability;
        tg_check_result result;
    } gpus[] = {{61, TG_CHECK_FAILED}, {75, TG_CHECK_PASSED},  {89, TG_CHECK_PASSED},  {90, TG_CHECK_PASSED},
                {91, TG_CHECK_FAILED}, {103, TG_CHECK_PASSED}, {120, TG_CHECK_WARNING}};
    for (size_t i = 0; i < TG_COUNT(gpus); i++) {
        judge_install(FACT "architectures sm_75 sm_86 sm_90a sm_100 compute_100", 12000, gpus[i].capability);
        CHECK(result_of("architecture") == gpus[i].result && result_of("driver") == TG_CHECK_PASSED);
    }
    judge_install("", 11080, 86);
    CHECK(result_of("driver") == TG_CHECK_FAILED);
    judge_install(FACT "cuda 10.2", 10010, 75);
    CHECK(result_of("driver") == TG_CHECK_FAILED);
    judge_install(FACT "cuda ", 13000, 86);
    CHECK(result_of("pytorch") == TG_CHECK_WARNING && !find("driver") && !find("cudnn"));
}

static void test_clashing_libraries_are_named(void) {
    judge_install(FACT "libraries /a/libcudnn.so.9" FACT "libraries /a/libcudnn_ops.so.9" FACT
                       "libraries /cudnn/libiomp5.so",
                  13000, 86);
    CHECK(tg_checkup_worst(&checkup)->result == TG_CHECK_PASSED);
    judge_install(FACT "libraries /a/libcudnn.so.9" FACT "libraries /b/libcudnn_ops.so.9" FACT
                       "libraries /a/libiomp5.so" FACT "libraries /b/libomp.so",
                  13000, 86);
    CHECK(result_of("cudnn") == TG_CHECK_WARNING && result_of("openmp") == TG_CHECK_WARNING);
    CHECK_TEXT(named("openmp")->evidence, "/a/libiomp5.so\n/b/libomp.so\n");
    judge_install(FACT "packages nvidia-cudnn-cu11" FACT "packages nvidia-cudnn-cu12", 13000, 86);
    CHECK(result_of("cudnn") == TG_CHECK_WARNING);
    judge_install(FACT "cudnn_loaded 9.5.1", 13000, 86);
    CHECK(result_of("cudnn") == TG_CHECK_FAILED);
}

static void test_a_full_checkup_keeps_its_failures(void) {
    tg_check check = tg_check_about(TG_PART_GPU, "memory", "GPU 0");
    checkup.count = 0;
    for (int i = 0; i < 3 * TG_CHECKUP_MAX; i++) {
        tg_check_conclude(&check, i == 2 * TG_CHECKUP_MAX ? TG_CHECK_FAILED : TG_CHECK_PASSED, "number\n%d",
                          i);
        tg_exam_add(&full, &check);
    }
    CHECK(checkup.count == TG_CHECKUP_MAX);
    CHECK_TEXT(tg_checkup_worst(&checkup)->summary, "number 256");
}

int main(void) {
    RUN(test_workloads_give_their_answers_and_notice_one_bit);
    RUN(test_every_pass_finds_any_stuck_bit_in_its_pattern_or_the_inverse);
    RUN(test_a_hang_is_told_from_a_child_that_is_starved_or_stopped);
    RUN(test_errors_that_follow_a_core_are_told_from_those_that_follow_an_address);
    RUN(test_intels_advisory_covers_desktop_parts_and_new_microcode_clears_none);
    RUN(test_the_instant_checks_speak_only_of_what_would_stop_a_job);
    RUN(test_ecc_errors_during_the_test_count_for_more);
    RUN(test_a_line_of_the_systems_log_blames_one_part_or_none);
    RUN(test_a_build_is_held_against_the_driver_and_the_gpu);
    RUN(test_clashing_libraries_are_named);
    RUN(test_a_full_checkup_keeps_its_failures);
    return 0;
}
