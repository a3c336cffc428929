#include "doctor/ram.h"

#include "doctor/parts.h"
#include "os/health.h"

enum { CACHE_LINE = 64, QUOTED_ERRORS = 6, LEAST_ERRORS_FOR_A_CORE = 3 };

typedef struct {
    uint64_t bytes, passes, wrong_words;
    int clean_controls, relapses, count;
    tg_ram_error errors[TG_RAM_THREADS * TG_RAM_ERRORS];
} totals;

static void add_up(const tg_ram_shared *shared, totals *sum) {
    for (const tg_ram_share *share = shared->shares; share < shared->shares + TG_RAM_THREADS; share++) {
        if (share->bytes && (!sum->bytes || share->passes < sum->passes))
            sum->passes = share->passes;
        sum->bytes += share->bytes;
        sum->wrong_words += share->wrong_words;
        sum->clean_controls += share->clean_controls;
        sum->relapses += share->relapses;
        for (int i = 0; i < share->error_count && i < TG_RAM_ERRORS; i++)
            sum->errors[sum->count++] = share->errors[i];
    }
}

static bool share_a_line(const tg_ram_error *one, const tg_ram_error *other) {
    return one->address / CACHE_LINE == other->address / CACHE_LINE;
}

/* An error that recurs at one address from different cores lies in the RAM, and not in a core. */
static const tg_ram_error *find_bad_address(const totals *sum) {
    for (const tg_ram_error *one = sum->errors; one < sum->errors + sum->count; one++)
        for (const tg_ram_error *other = sum->errors; other < one; other++)
            if (share_a_line(one, other) && one->core != other->core && one->core >= 0 && other->core >= 0)
                return one;
    return NULL;
}

/* A weak cell that fails only now and then can happen to do so under one core, but it stays where it is. */
static bool follows_a_core(const totals *sum) {
    int places = 0;
    for (const tg_ram_error *one = sum->errors; one < sum->errors + sum->count; one++) {
        if (one->core < 0 || one->core != sum->errors[0].core)
            return false;
        const tg_ram_error *other = sum->errors;
        while (!share_a_line(one, other))
            other++;
        places += other == one;
    }
    return places >= LEAST_ERRORS_FOR_A_CORE && sum->clean_controls >= 2 && sum->relapses >= 2;
}

static void blame_core(tg_check *check, const tg_cores *cores, int cpu) {
    tg_text text = TG_TEXT_OF(80);
    tg_cores_describe(&text, cores, cpu);
    tg_check_conclude(check, TG_CHECK_FAILED,
                      "memory errors follow %s and not an address: other cores found the same RAM sound",
                      text.data);
    tg_cpus siblings = tg_cores_siblings(cores, cpu);
    for (int sibling = -1;
         (sibling = tg_cpus_next(&siblings, sibling)) >= 0 && check->cpu_count < TG_CHECK_CPUS;)
        check->cpus[check->cpu_count++] = sibling;
    tg_check_advise(check, "Load the BIOS defaults, and confirm it with `trainguard doctor cpu --cpus %d`",
                    cpu);
}

static tg_check judge_errors(const totals *sum, const tg_cores *cores, const char *cpu_name) {
    tg_check check = tg_check_about(TG_PART_RAM, "patterns", "");
    const tg_ram_error *bad = find_bad_address(sum);
    tg_check_advise(&check, "Turn XMP or EXPO off and test again. If it still fails, find the module with "
                            "MemTest86+, one at a time, and replace it");
    if (bad) {
        tg_check_conclude(
            &check, TG_CHECK_FAILED,
            "errors follow an address, whichever core uses it: the RAM does not hold what is written");
    } else if (follows_a_core(sum) && sum->errors[0].core < TG_CPUS_MAX) {
        check = tg_check_about(TG_PART_CPU, "core", cpu_name);
        blame_core(&check, cores, sum->errors[0].core);
    } else {
        tg_check_conclude(
            &check, TG_CHECK_FAILED,
            "%s word%s came back wrong, following neither one address nor one core: suspect the "
            "RAM's speed first, then the CPU",
            tg_text_count((int64_t)sum->wrong_words).text, tg_plural((int64_t)sum->wrong_words));
    }
    for (int i = 0, quoted = 0; i < sum->count && quoted < QUOTED_ERRORS; i++) {
        const tg_ram_error *error = &sum->errors[i];
        if (bad && !share_a_line(error, bad))
            continue;
        tg_check_observe(&check, "CPU %d wrote %016llx at virtual address %llx, and read %016llx",
                         error->core, (unsigned long long)error->expected, (unsigned long long)error->address,
                         (unsigned long long)error->found);
        quoted++;
    }
    check.errors = sum->wrong_words < INT32_MAX ? (int)sum->wrong_words : INT32_MAX;
    return check;
}

tg_check tg_ram_judge(const tg_ram_shared *shared, const tg_child_end *end, const tg_cores *cores,
                      const char *cpu_name) {
    totals sum = {0};
    add_up(shared, &sum);
    tg_check check = tg_check_about(TG_PART_RAM, "patterns", "");
    if (sum.count) {
        check = judge_errors(&sum, cores, cpu_name);
    } else if (end->ending == TG_CHILD_CRASHED || (end->ending == TG_CHILD_SPUN && !shared->claiming)) {
        tg_check_conclude(&check, TG_CHECK_FAILED, "the test %s, which the RAM or the CPU can cause",
                          end->words);
        tg_check_advise(&check, "Tell them apart with `trainguard doctor cpu`, and with MemTest86+");
        check.errors = 1;
    } else if (end->ending != TG_CHILD_FINISHED) {
        tg_check_conclude(&check, TG_CHECK_NOT_RUN, "the test %s", end->words);
    } else if (shared->retreated || !sum.bytes) {
        tg_check_conclude(&check, TG_CHECK_NOT_RUN, "the test gave way, since memory ran short");
    } else {
        tg_check_conclude(&check, TG_CHECK_PASSED, "%s of %s held %s patterns, in %s",
                          tg_text_size(sum.bytes).text, tg_text_size((uint64_t)shared->total_bytes).text,
                          tg_text_count(2 * (int64_t)sum.passes).text,
                          tg_text_duration(shared->seconds_taken).text);
    }
    check.bytes = sum.bytes;
    check.seconds = shared->seconds_taken;
    return check;
}

void tg_ram_test(const tg_exam *exam) {
    tg_ram_shared shared = {.head = {.seconds = exam->request->seconds, .doing = "patterns"},
                            .most_bytes = exam->request->most_bytes};
    tg_child_end end = tg_child_run(exam, TG_CHILD_RAM, &shared.head);
    tg_cores cores;
    tg_cores_read(&cores);
    tg_cpu_identity cpu = tg_health_cpu();
    tg_check check = tg_ram_judge(&shared, &end, &cores, cpu.name);
    tg_exam_add(exam, &check);
}
