#include "doctor/records.h"

#include <string.h>

#include "os/system_log.h"

void tg_records_judge_ecc(const tg_exam *exam, const tg_memory_errors *before,
                          const tg_memory_errors *after) {
    if (!after->counted)
        return;
    tg_check check = tg_check_about(TG_PART_RAM, "ecc", "");
    /* A few corrections in months are what ECC is for. */
    enum { MANY_CORRECTIONS = 1000 };
    bool worrying = after->uncorrected || after->corrected > before->corrected ||
                    (!exam->quiet && after->corrected >= MANY_CORRECTIONS);
    tg_check_result result = after->uncorrected > before->uncorrected ? TG_CHECK_FAILED
                             : worrying                               ? TG_CHECK_WARNING
                                                                      : TG_CHECK_PASSED;
    tg_check_conclude(&check, result,
                      "ECC memory has counted %s uncorrected and %s corrected errors since boot",
                      tg_text_count(after->uncorrected).text, tg_text_count(after->corrected).text);
    if (after->uncorrected > before->uncorrected || after->corrected > before->corrected)
        tg_check_observe(&check, "%s and %s of them came during the test",
                         tg_text_count(after->uncorrected - before->uncorrected).text,
                         tg_text_count(after->corrected - before->corrected).text);
    if (worrying)
        tg_check_advise(&check,
                        "Find the module with `sudo ras-mc-ctl --error-count`, and reseat or replace it");
    tg_exam_add(exam, &check);
}

static tg_cause likeliest_cause(const tg_rule *rule) {
    tg_cause likeliest = 0;
    for (tg_cause cause = 0; cause < TG_CAUSE_COUNT; cause++)
        likeliest = rule->weights[cause] > rule->weights[likeliest] ? cause : likeliest;
    return likeliest;
}

bool tg_records_line_blames(tg_matcher *matcher, const char *line, tg_part part) {
    static const tg_cause causes[TG_PART_COUNT] = {[TG_PART_CPU] = TG_CAUSE_HARDWARE_CPU,
                                                   [TG_PART_RAM] = TG_CAUSE_HARDWARE_RAM,
                                                   [TG_PART_GPU] = TG_CAUSE_HARDWARE_GPU};
    tg_match matches[TG_MATCHES_MAX];
    int count = tg_matcher_scan(matcher, line, strlen(line), matches);
    for (int i = 0; i < count; i++) {
        const tg_rule *rule = &tg_rules()->rules[matches[i].rule];
        if (rule->role == TG_ROLE_FAULT && likeliest_cause(rule) == causes[part])
            return true;
    }
    return false;
}

typedef struct {
    tg_matcher *matcher;
    tg_check check;
    int count;
} log_search;

static void visit_line(void *context, const char *line) {
    enum { QUOTED_LINES = 3 };
    log_search *search = context;
    if (tg_records_line_blames(search->matcher, line, search->check.part) && search->count++ < QUOTED_LINES)
        tg_check_observe(&search->check, "%s", line);
}

void tg_records_check_log(const tg_exam *exam, tg_part part) {
    enum { READS = 32 }; /* each takes only some thousands of records */
    log_search search = {.check = tg_check_about(part, "log", "")};
    const char *title = tg_part_title(part);
    tg_system_log log;
    tg_system_log_open(&log);
    if (tg_system_log_rewind(&log) && tg_rules())
        search.matcher = tg_matcher_new(tg_rules(), TG_MATCH_WHOLE_LOGS);
    for (int i = 0; search.matcher && i < READS; i++)
        tg_system_log_read(&log, visit_line, &search);
    tg_system_log_close(&log);
    if (!search.matcher) {
        tg_check_conclude(&search.check, TG_CHECK_NOTE,
                          "machine checks were not looked for: this user may not read the system's log");
    } else if (search.count) {
        tg_check_conclude(&search.check, TG_CHECK_WARNING, "the system's log has %d record%s of %s errors",
                          search.count, tg_plural(search.count), title);
        tg_check_advise(&search.check, "Test it for longer: `trainguard doctor --deep %s`",
                        tg_part_name(part));
    } else {
        tg_check_conclude(&search.check, TG_CHECK_PASSED,
                          "the system's log, as far back as it goes, has no %s errors", title);
    }
    /* One such line is enough, and a machine with no GPU needs none about it. */
    if (search.count || part == TG_PART_CPU || (part == TG_PART_RAM && search.matcher))
        tg_exam_add(exam, &search.check);
    if (search.matcher)
        tg_matcher_free(search.matcher);
}
