/* The CPU test visits each physical core twice, alone: in bursts, then under a sustained load.
 * Unstable cores often pass a steady load on all cores, so the others idle and let this one boost. */
#include <stdlib.h>
#include <string.h>

#include "doctor/core_child.h"
#include "doctor/parts.h"
#include "os/clock.h"
#include "os/cores.h"
#include "os/health.h"

enum { RETESTS = 3, MOST_CONTROLS = 2 };
static const double longest_retest = 1;

typedef struct {
    tg_cpus cpus; /* those of its CPUs that we may use */
    bool wanted;
    int visits, clean_visits, errors;
    bool hung;
    double cpu_seconds;
    tg_check check; /* gathers the evidence against it */
} core_record;

typedef struct {
    const tg_exam *exam;
    tg_cores machine;
    tg_cpu_identity identity;
    uint64_t right;
    char loss[240]; /* why the last visit that told nothing did so */
    int count;
    core_record cores[];
} cpu_test;

static int first_cpu(const core_record *core) {
    return tg_cpus_next(&core->cpus, -1);
}

typedef struct {
    char text[80];
} core_name;

static core_name name_of(const cpu_test *test, const core_record *core) {
    core_name name;
    tg_text text = TG_TEXT(name.text);
    tg_cores_describe(&text, &test->machine, first_cpu(core));
    return name;
}

/* Performance cores boost highest, and are the ones that are known to degrade. */
static double weight_of(const cpu_test *test, const core_record *core) {
    return !core->wanted ? 0 : test->machine.cpus[first_cpu(core)].kind == TG_CORE_PERFORMANCE ? 2 : 1;
}

static void list_cores(cpu_test *test) {
    const tg_doctor_request *request = test->exam->request;
    tg_cpus left = test->machine.allowed;
    for (int cpu; (cpu = tg_cpus_next(&left, -1)) >= 0;) {
        core_record *core = &test->cores[test->count++];
        tg_cpus siblings = tg_cores_siblings(&test->machine, cpu);
        tg_cpus_add(&siblings, cpu);
        tg_cpus rest = tg_cpus_without(&left, &siblings);
        core->cpus = tg_cpus_without(&left, &rest);
        left = rest;
        core->wanted = request->cpu_count == 0;
        for (int i = 0; i < request->cpu_count; i++)
            core->wanted |= tg_cpus_has(&siblings, request->cpus[i]);
        core->check = tg_check_about(TG_PART_CPU, "core", test->identity.name);
    }
}

/* Visits take turns between the core's threads, and between bursts and a sustained load. */
static void visit(cpu_test *test, core_record *core, double seconds) {
    tg_core_shared shared = {.head.seconds = seconds, .cpu = -1, .in_bursts = core->visits % 2 == 0};
    for (int turn = core->visits++ % tg_cpus_count(&core->cpus); turn >= 0; turn--)
        shared.cpu = tg_cpus_next(&core->cpus, shared.cpu);
    int cpu = shared.cpu;
    const char *manner = shared.in_bursts ? "in bursts" : "under a sustained load";
    TG_FORMAT(shared.head.doing, "%s %s", name_of(test, core).text, manner);
    tg_exam_progress(test->exam, "%s", shared.head.doing);

    tg_child_end end = tg_child_run(test->exam, TG_CHILD_CORE, &shared.head);
    tg_workload workload = (unsigned)shared.workload % TG_WORKLOAD_COUNT;
    tg_figure right = tg_text_count((int64_t)shared.right);
    core->cpu_seconds += shared.head.cpu_seconds;
    if (shared.erred) {
        core->errors++;
        tg_check_observe(&core->check,
                         "CPU %d, %s: %s gave %016llx instead of %016llx, after %s right answers", cpu,
                         manner, tg_workload_name(workload), (unsigned long long)shared.answer,
                         (unsigned long long)tg_workload_answer(workload), right.text);
    } else if (end.ending == TG_CHILD_CRASHED || end.ending == TG_CHILD_SPUN) {
        core->errors++;
        core->hung |= end.ending == TG_CHILD_SPUN;
        tg_check_observe(&core->check, "CPU %d, %s: the test %s, after %s right answers", cpu, manner,
                         end.words, right.text);
    } else if (end.ending == TG_CHILD_FINISHED) {
        core->clean_visits++;
        test->right += shared.right;
    } else {
        TG_FORMAT(test->loss, "%s", end.words);
    }
}

static bool is_clean(const core_record *core) {
    return core->clean_visits > 0 && core->errors == 0;
}

static int count_cores(const cpu_test *test, bool (*counts)(const core_record *core)) {
    int count = 0;
    for (int i = 0; i < test->count; i++)
        count += counts(&test->cores[i]);
    return count;
}

static bool has_erred(const core_record *core) {
    return core->errors > 0;
}

static void visit_all(cpu_test *test) {
    double end = tg_clock_now() + test->exam->request->seconds, weight_left = 0;
    for (int i = 0; i < test->count; i++)
        weight_left += 2 * weight_of(test, &test->cores[i]);
    double fair = test->exam->request->seconds / weight_left;
    for (int i = 0; i < 2 * test->count; i++) {
        core_record *core = &test->cores[i % test->count];
        double weight = weight_of(test, core), share = (end - tg_clock_now()) / weight_left;
        if (core->wanted && !core->hung)
            visit(test, core, weight * (share < fair ? share : fair));
        weight_left -= weight;
    }
    /* Does it happen again, and does another core do the same work right? */
    double seconds = fair < longest_retest ? fair : longest_retest;
    for (core_record *core = test->cores; core < test->cores + test->count; core++)
        for (int i = 0; i < RETESTS && core->errors == 1 && !core->hung; i++)
            visit(test, core, seconds);
    for (int i = test->count - 1, controls = 0; i >= 0 && controls < MOST_CONTROLS; i--)
        if (!test->cores[i].wanted && count_cores(test, has_erred) && !count_cores(test, is_clean)) {
            visit(test, &test->cores[i], seconds);
            controls++;
        }
}

static void report_core(const cpu_test *test, core_record *core, int clean) {
    tg_check *check = &core->check;
    check->errors = core->errors;
    check->seconds = core->cpu_seconds;
    tg_check_conclude(check, TG_CHECK_FAILED,
                      "%s failed %d of %d test%s, while %d other core%s did the same work right",
                      name_of(test, core).text, core->errors, core->errors + core->clean_visits,
                      tg_plural(core->errors + core->clean_visits), clean, tg_plural(clean));
    tg_cpus siblings = tg_cores_siblings(&test->machine, first_cpu(core));
    for (int cpu = -1; (cpu = tg_cpus_next(&siblings, cpu)) >= 0 && check->cpu_count < TG_CHECK_CPUS;)
        check->cpus[check->cpu_count++] = cpu;
    tg_check_advise(check,
                    "Load the BIOS defaults, undo any overclock or undervolt, and test again. If it still "
                    "fails, keep jobs off it with `trainguard fence --add %d`, and claim the warranty",
                    first_cpu(core));
    tg_exam_add(test->exam, check);
}

/* With no core that did the work right, nothing singles one out. */
static void report_all_erred(const cpu_test *test, int erred) {
    tg_check check = tg_check_about(TG_PART_CPU, "cores", test->identity.name);
    tg_check_conclude(
        &check, TG_CHECK_FAILED,
        "%d core%s failed and none passed, so the fault may lie in the RAM, the supply or the clocks", erred,
        tg_plural(erred));
    for (const core_record *core = test->cores; core < test->cores + test->count; core++) {
        const char *first = core->check.evidence;
        check.errors += core->errors;
        check.seconds += core->cpu_seconds;
        if (core->errors)
            tg_check_observe(&check, "%.*s", (int)strcspn(first, "\n"), first);
    }
    tg_check_advise(&check,
                    "Load the BIOS defaults, turn XMP or EXPO off, and run `trainguard doctor cpu ram`");
    tg_exam_add(test->exam, &check);
}

static void report_the_rest(const cpu_test *test) {
    tg_check check = tg_check_about(TG_PART_CPU, "cores", test->identity.name);
    int passed = 0, missed = 0, wanted = 0, all = tg_cores_count(&test->machine, &test->machine.online);
    for (const core_record *core = test->cores; core < test->cores + test->count; core++) {
        wanted += core->wanted;
        if (core->wanted && !core->errors) {
            passed += core->clean_visits == core->visits;
            missed += core->clean_visits != core->visits;
            check.seconds += core->cpu_seconds;
        }
    }
    if (!wanted)
        tg_check_conclude(&check, TG_CHECK_NOT_RUN, "this process may use none of the CPUs that were named");
    else if (missed)
        tg_check_conclude(&check, TG_CHECK_NOT_RUN, "the test of %d of %d core%s %s", missed, wanted,
                          tg_plural(wanted), test->loss);
    else if (passed)
        tg_check_conclude(
            &check, TG_CHECK_PASSED,
            "%d of %d core%s, one at a time, for %s of CPU time: %s right answers in decompression, "
            "branches, hashing and vectors",
            passed, all, tg_plural(all), tg_text_duration(check.seconds).text,
            tg_text_count((int64_t)test->right).text);
    else
        return;
    tg_exam_add(test->exam, &check);
}

void tg_cpu_test(const tg_exam *exam) {
    tg_cores machine;
    tg_cores_read(&machine);
    cpu_test *test = calloc(1, sizeof *test + (size_t)tg_cpus_count(&machine.allowed) * sizeof(core_record));
    if (!test) {
        tg_check check = tg_check_about(TG_PART_CPU, "cores", "");
        tg_check_conclude(&check, TG_CHECK_NOT_RUN, "there is no memory for the test");
        tg_exam_add(exam, &check);
        return;
    }
    *test = (cpu_test){.exam = exam, .machine = machine, .identity = tg_health_cpu()};
    list_cores(test);
    visit_all(test);
    int erred = count_cores(test, has_erred), clean = count_cores(test, is_clean);
    if (erred && !clean)
        report_all_erred(test, erred);
    for (int i = 0; clean && i < test->count; i++)
        if (test->cores[i].errors)
            report_core(test, &test->cores[i], clean);
    report_the_rest(test);
    free(test);
}
