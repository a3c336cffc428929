#include "report/checkup.h"

#include <math.h>
#include <string.h>

#include "base/json.h"

enum { INDENT = 28, WIDTH = 100 };

static const char *const result_words[] = {"note", "passed", "warning", "not run", "FAILED"};

/* A path, an address or a `command` is never split, so that it can be copied. */
static int word_length(const char *word) {
    size_t quoted = word[0] == '`' ? 1 + strcspn(word + 1, "`\n") : 0;
    return (int)(quoted + strcspn(word + quoted, " \n"));
}

/* Goes on from INDENT in the current line. */
static void add_wrapped(tg_text *text, const char *words, size_t size) {
    int column = INDENT;
    for (const char *end = words + size; words < end;) {
        int length = word_length(words);
        if (column > INDENT && column + 1 + length > WIDTH) {
            tg_text_add(text, "\n%*s", INDENT, "");
            column = INDENT;
        }
        tg_text_add(text, "%s%.*s", column > INDENT ? " " : "", length, words);
        column += length + (column > INDENT);
        words += length + (words + length < end);
    }
    tg_text_add(text, "\n");
}

static void add_heading(tg_text *text, const tg_check *check, const tg_check *before) {
    if (before && before->part == check->part &&
        (!check->subject[0] || strcmp(before->subject, check->subject) == 0))
        return;
    tg_text_add(text, "%s", before ? "\n" : "");
    if (!check->subject[0] || check->part != TG_PART_GPU)
        tg_text_add(text, "%s%s", tg_part_title(check->part), check->subject[0] ? ": " : "");
    tg_text_add(text, "%s\n", check->subject);
}

void tg_report_check(tg_text *text, const tg_check *check, const tg_check *before) {
    add_heading(text, check, before);
    tg_text_add(text, "  %-8s %-16s ", result_words[check->result], check->name);
    add_wrapped(text, check->summary, strlen(check->summary));
    for (const char *line = check->evidence; *line; line += strcspn(line, "\n") + 1) {
        tg_text_add(text, "%*s", INDENT, "- ");
        add_wrapped(text, line, strcspn(line, "\n"));
    }
    if (check->advice[0]) {
        tg_text_add(text, "%*s", INDENT, "next: ");
        add_wrapped(text, check->advice, strlen(check->advice));
    }
}

tg_check_result tg_report_checkup_result(const tg_checkup *checkup, bool interrupted) {
    const tg_check *worst = tg_checkup_worst(checkup);
    tg_check_result result = worst ? worst->result : TG_CHECK_NOTE;
    return interrupted && result < TG_CHECK_NOT_RUN ? TG_CHECK_NOT_RUN : result;
}

void tg_report_checkup_summary(tg_text *text, const tg_checkup *checkup, tg_check_result result,
                               double seconds) {
    int counts[TG_CHECK_FAILED + 1] = {0};
    bool stressed = false;
    for (int i = 0; i < checkup->count; i++) {
        counts[checkup->checks[i].result]++;
        stressed |= checkup->checks[i].result == TG_CHECK_PASSED && checkup->checks[i].seconds > 0;
    }
    if (result == TG_CHECK_NOTE) {
        tg_text_add(text, "\nThere was nothing to test.\n");
        return;
    }
    tg_text_add(text, "\n%d passed, %d failed", counts[TG_CHECK_PASSED], counts[TG_CHECK_FAILED]);
    if (counts[TG_CHECK_NOT_RUN])
        tg_text_add(text, ", %d not run", counts[TG_CHECK_NOT_RUN]);
    if (counts[TG_CHECK_WARNING])
        tg_text_add(text, ", %d warning%s", counts[TG_CHECK_WARNING],
                    counts[TG_CHECK_WARNING] == 1 ? "" : "s");
    tg_text_add(text, ", in %s.%s\n", tg_text_duration(seconds).text,
                result == TG_CHECK_NOT_RUN ? " What did not run has not passed." : "");
    if (stressed)
        tg_text_add(
            text, "A pass does not prove health: a fault can take hours, more heat or other work to show.\n");
}

static json_t *check_to_json(const tg_check *check) {
    json_t *evidence = json_array(), *cpus = json_array();
    for (const char *line = check->evidence; *line; line += strcspn(line, "\n") + 1)
        json_array_append_new(evidence, json_stringn(line, strcspn(line, "\n")));
    for (int i = 0; i < check->cpu_count; i++)
        json_array_append_new(cpus, json_integer(check->cpus[i]));
    return json_pack("{s:s, s:s, s:s, s:o?, s:o?, s:o, s:o?, s:f, s:I, s:i, s:o}", "part",
                     tg_part_name(check->part), "name", check->name, "result",
                     tg_check_result_name(check->result), "subject", tg_json_text_or_null(check->subject),
                     "summary", tg_json_text_or_null(check->summary), "evidence", evidence, "advice",
                     tg_json_text_or_null(check->advice), "seconds", round(check->seconds * 1000) / 1000,
                     "bytes", (json_int_t)check->bytes, "errors", check->errors, "cpus", cpus);
}

json_t *tg_report_checkup_json(const tg_checkup *checkup, tg_check_result result, double seconds) {
    json_t *checks = json_array();
    for (int i = 0; i < checkup->count; i++)
        json_array_append_new(checks, check_to_json(&checkup->checks[i]));
    return json_pack("{s:s, s:f, s:o}", "result", tg_check_result_name(result), "seconds",
                     round(seconds * 1000) / 1000, "checks", checks);
}
