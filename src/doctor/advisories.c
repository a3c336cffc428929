#include "doctor/advisories.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <jansson.h>
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>

/* Its pointers are into the parsed file. */
typedef struct {
    const char *vendor, *name, *trouble, *microcode, *remains, *advice, *source;
    int family;
    json_t *models;
} advisory;

static bool read_advisory(json_t *entry, advisory *it) {
    *it = (advisory){0};
    return json_unpack(entry, "{s:s, s:i, s:o, s:s, s:s, s:s, s?s, s:s, s:s !}", "vendor", &it->vendor,
                       "family", &it->family, "models", &it->models, "name", &it->name, "trouble",
                       &it->trouble, "microcode", &it->microcode, "remains", &it->remains, "advice",
                       &it->advice, "source", &it->source) == 0;
}

static bool matches(const char *pattern, const char *text) {
    int error;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, 0, &error, &offset, NULL);
    pcre2_match_data *data = pcre2_match_data_create(1, NULL);
    bool found =
        code && data && pcre2_match(code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0, data, NULL) >= 0;
    pcre2_match_data_free(data);
    pcre2_code_free(code);
    return found;
}

static bool covers(const advisory *it, const tg_cpu_identity *cpu) {
    bool listed = false;
    for (size_t i = 0; i < json_array_size(it->models); i++)
        listed |= json_integer_value(json_array_get(it->models, i)) == cpu->model;
    return listed && it->family == cpu->family && strcmp(it->vendor, cpu->vendor) == 0 &&
           matches(it->name, cpu->name);
}

/* Returns whether there was anything to say. */
static bool report(const tg_exam *exam, const advisory *it, const tg_cpu_identity *cpu) {
    /* Hypervisors show their guests one of these in place of the real number. */
    bool known = cpu->microcode > 1 && cpu->microcode != UINT32_MAX && cpu->microcode != 0x1000000;
    tg_check check = tg_check_about(TG_PART_CPU, "advisories", cpu->name);
    if (!known)
        tg_check_conclude(&check, TG_CHECK_NOTE,
                          "%s; its microcode cannot be read, and should be %s or newer", it->trouble,
                          it->microcode);
    else if (cpu->microcode < strtoul(it->microcode, NULL, 16))
        tg_check_conclude(&check, TG_CHECK_WARNING, "%s, and its microcode 0x%X is older than %s",
                          it->trouble, (unsigned)cpu->microcode, it->microcode);
    else if (it->remains)
        tg_check_conclude(&check, TG_CHECK_NOTE, "%s; its microcode 0x%X %s", it->trouble,
                          (unsigned)cpu->microcode, it->remains);
    else
        return false;
    if (check.result == TG_CHECK_WARNING)
        tg_check_advise(&check, "%s", it->advice);
    tg_check_observe(&check, "%s", it->source);
    tg_exam_add(exam, &check);
    return true;
}

void tg_advisories_judge(const tg_exam *exam, const tg_cpu_identity *cpu) {
    json_t *list = json_loads(tg_advisories_json, 0, NULL);
    bool readable = list != NULL, reported = false;
    for (size_t i = 0; readable && i < json_array_size(list); i++) {
        advisory it;
        if ((readable = read_advisory(json_array_get(list, i), &it)) && covers(&it, cpu))
            reported |= report(exam, &it, cpu);
    }
    json_decref(list);
    tg_check check = tg_check_about(TG_PART_CPU, "advisories", cpu->name);
    if (!readable)
        tg_check_conclude(&check, TG_CHECK_NOT_RUN, "the list of advisories cannot be read");
    else if (!cpu->family)
        tg_check_conclude(&check, TG_CHECK_NOTE, "the list covers only x86 CPUs");
    else
        tg_check_conclude(&check, TG_CHECK_PASSED, "none that trainguard knows of applies");
    if (!readable || !reported)
        tg_exam_add(exam, &check);
}
