#include "doctor/exam.h"

#include <string.h>

#include "base/text.h"
#include "doctor/fault_injection.h"

const char *tg_part_name(tg_part part) {
    static const char *const names[TG_PART_COUNT] = {"install", "cpu", "ram", "gpu"};
    return names[part];
}

const char *tg_part_title(tg_part part) {
    static const char *const titles[TG_PART_COUNT] = {"Install", "CPU", "RAM", "GPU"};
    return titles[part];
}

const char *tg_check_result_name(tg_check_result result) {
    static const char *const names[] = {"note", "passed", "warning", "not-run", "failed"};
    return names[result];
}

const tg_check *tg_checkup_worst(const tg_checkup *checkup) {
    const tg_check *worst = NULL;
    for (const tg_check *check = checkup->checks; check < checkup->checks + checkup->count; check++)
        if (!worst || check->result > worst->result)
            worst = check;
    return worst;
}

bool tg_exam_is_stopped(const tg_exam *exam) {
    return exam->request->stops && *exam->request->stops > 0;
}

/* Fills an array with the formatted arguments, cleaned and on one line. */
#define WRITE_LINE(array, format)                                                                            \
    do {                                                                                                     \
        tg_text raw = TG_TEXT_OF(1024);                                                                      \
        TG_TEXT_ADD_ARGUMENTS(&raw, format);                                                                 \
        TG_COPY_CLEAN(array, raw.data);                                                                      \
        tg_text_join_lines(array);                                                                           \
    } while (0)

void tg_exam_progress(const tg_exam *exam, const char *format, ...) {
    char doing[120];
    WRITE_LINE(doing, format);
    if (exam->request->progress)
        exam->request->progress(exam->request->context, doing);
}

static tg_check *find_place(tg_checkup *checkup, tg_check_result result) {
    if (checkup->count < TG_CHECKUP_MAX)
        return &checkup->checks[checkup->count++];
    tg_check *last = checkup->checks + TG_CHECKUP_MAX - 1, *best = last;
    for (tg_check *check = checkup->checks; check < last; check++)
        best = check->result < best->result ? check : best;
    if (best->result >= result)
        return NULL;
    memmove(best, best + 1, (size_t)(last - best) * sizeof *best);
    return last;
}

void tg_exam_add(const tg_exam *exam, const tg_check *check) {
    if (exam->quiet && check->result != TG_CHECK_WARNING && check->result != TG_CHECK_FAILED)
        return;
    tg_check *kept = find_place(exam->checkup, check->result);
    if (!kept)
        return;
    *kept = *check;
    if (check->errors && tg_fault_injection_setting()) {
        kept->evidence[0] = '\0';
        tg_check_observe(kept, "a fault was injected: " TG_FAULT_INJECTION_VARIABLE "=%.40s",
                         tg_fault_injection_setting());
        for (const char *line = check->evidence; *line; line += strcspn(line, "\n") + 1)
            tg_check_observe(kept, "%.*s", (int)strcspn(line, "\n"), line);
    }
}

tg_check tg_check_about(tg_part part, const char *name, const char *subject) {
    tg_check check = {.part = part};
    TG_FORMAT(check.name, "%s", name);
    tg_text text = TG_TEXT(check.subject);
    tg_text_add_clean(&text, subject, strcspn(subject, "\n"));
    return check;
}

void tg_check_conclude(tg_check *check, tg_check_result result, const char *format, ...) {
    check->result = result;
    WRITE_LINE(check->summary, format);
}

void tg_check_observe(tg_check *check, const char *format, ...) {
    char line[300];
    WRITE_LINE(line, format);
    size_t used = strlen(check->evidence), room = sizeof check->evidence - used;
    if (strlen(line) + 2 <= room)
        tg_text_format(check->evidence + used, room, "%s\n", line);
}

void tg_check_advise(tg_check *check, const char *format, ...) {
    WRITE_LINE(check->advice, format);
}
