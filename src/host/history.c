#include "host/history.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "host/history_file.h"

static const tg_host_file failures_file = {.name = "failures.jsonl", .largest = 192 << 10},
                          exposure_file = {.name = "exposure.jsonl", .largest = 64 << 10},
                          tests_file = {.name = "tests.jsonl", .largest = 16 << 10};

static uint64_t read_hex(const json_t *line, const char *name) {
    const char *text = json_string_value(json_object_get(line, name));
    return text ? strtoull(text, NULL, 16) : 0;
}

static json_t *hex_json(uint64_t number) {
    return json_sprintf("0x%llx", (unsigned long long)number);
}

static double time_of(const json_t *line) {
    return json_number_value(json_object_get(line, "time"));
}

static bool is_cpu(int number) {
    return number >= 0 && number < TG_CPUS_MAX;
}

typedef struct {
    tg_past_failure *all;
    int count;
} failure_list;

static bool take_failure(void *context, json_t *line) {
    failure_list *list = context;
    tg_past_failure *failure = memset(&list->all[list->count], 0, sizeof *failure);
    const char *cause;
    if (json_unpack(line, "{s:F, s:s}", "time", &failure->time, "cause", &cause) != 0 ||
        !tg_cause_parse(cause, &failure->cause) || !(failure->site = read_hex(line, "site")))
        return true;
    failure->at_once = json_is_true(json_object_get(line, "at_once"));
    failure->place = read_hex(line, "place");
    tg_host_file_text(line, "text", failure->text, sizeof failure->text);
    tg_host_file_text(line, "program", failure->program, sizeof failure->program);
    failure->has_core = json_unpack(line, "{s:i, s:i, s:F}", "cpu", &failure->cpu, "core", &failure->core,
                                    "chance", &failure->chance) == 0 &&
                        is_cpu(failure->cpu) && is_cpu(failure->core) && failure->chance > 0 &&
                        failure->chance <= 1;
    failure->address = read_hex(line, "address");
    failure->offset = read_hex(line, "offset");
    tg_host_file_text(line, "module", failure->module, sizeof failure->module);
    return ++list->count < TG_HOST_HISTORY_FAILURES;
}

int tg_host_history_read(tg_past_failure failures[TG_HOST_HISTORY_FAILURES]) {
    failure_list list = {.all = failures};
    tg_host_file_read(&failures_file, take_failure, &list);
    return list.count;
}

void tg_host_history_add(const tg_past_failure *failure) {
    json_t *line = json_pack("{s:I, s:s, s:o, s:o, s:o, s:b, s:o}", "time", (json_int_t)failure->time,
                             "cause", tg_cause_name(failure->cause), "site", hex_json(failure->site), "place",
                             hex_json(failure->place), "text", tg_json_text(failure->text), "at_once",
                             failure->at_once, "program", tg_json_text(failure->program));
    if (failure->has_core) {
        json_t *fault =
            json_pack("{s:i, s:i, s:f, s:o, s:o, s:o}", "cpu", failure->cpu, "core", failure->core, "chance",
                      ceil(failure->chance * 1000) / 1000, "address", hex_json(failure->address), "module",
                      tg_json_text(failure->module), "offset", hex_json(failure->offset));
        json_object_update(line, fault);
        json_decref(fault);
    }
    tg_host_file_add(&failures_file, line, NULL);
}

typedef struct {
    tg_exposure *sum;
    double since;
} exposure_sum;

static void add_seconds(double *sums, const json_t *array) {
    for (size_t cpu = 0; cpu < json_array_size(array) && cpu < TG_CPUS_MAX; cpu++)
        sums[cpu] += fmin(fmax(json_number_value(json_array_get(array, cpu)), 0), 1e9);
}

static bool take_exposure(void *context, json_t *line) {
    const exposure_sum *self = context;
    if (time_of(line) > self->since) {
        add_seconds(self->sum->main, json_object_get(line, "main"));
        add_seconds(self->sum->all, json_object_get(line, "all"));
    }
    return true;
}

void tg_host_core_usage_read(tg_exposure *exposure, double since) {
    memset(exposure, 0, sizeof *exposure);
    tg_host_file_read(&exposure_file, take_exposure, &(exposure_sum){exposure, since});
}

/* In whole seconds, up to the last CPU that has any. */
static json_t *seconds_json(const double *seconds) {
    int count = TG_CPUS_MAX;
    while (count > 0 && seconds[count - 1] < 0.5)
        count--;
    json_t *array = json_array();
    for (int cpu = 0; cpu < count; cpu++)
        json_array_append_new(array, json_integer(llround(seconds[cpu])));
    return array;
}

void tg_host_core_usage_add(const tg_exposure *exposure, double now) {
    json_t *all = seconds_json(exposure->all);
    if (json_array_size(all) > 0)
        tg_host_file_add(&exposure_file,
                         json_pack("{s:I, s:o, s:O}", "time", (json_int_t)now, "main",
                                   seconds_json(exposure->main), "all", all),
                         NULL);
    json_decref(all);
}

typedef struct {
    const char *name;
    tg_past_test found;
} test_search;

static bool find_test(void *context, json_t *line) {
    test_search *search = context;
    const char *name = json_string_value(json_object_get(line, "test"));
    if (name && strcmp(name, search->name) == 0)
        search->found = (tg_past_test){time_of(line), json_is_true(json_object_get(line, "not_run"))};
    return search->found.time == 0;
}

tg_past_test tg_host_test_read(const char *name) {
    test_search search = {.name = name};
    tg_host_file_read(&tests_file, find_test, &search);
    return search.found;
}

bool tg_host_test_add(const char *name, tg_past_test test) {
    json_t *line =
        json_pack("{s:I, s:s, s:b}", "time", (json_int_t)test.time, "test", name, "not_run", test.not_run);
    return tg_host_file_add(&tests_file, line, NULL);
}

bool tg_host_history_forget(tg_error *error) {
    return tg_host_file_forget(&failures_file, error) && tg_host_file_forget(&exposure_file, error) &&
           tg_host_file_forget(&tests_file, error) && tg_host_file_forget(&tg_host_file_fences, error);
}
