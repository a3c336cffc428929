#include "journal/samples.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "disk/durable.h"
#include "disk/jsonl.h"
#include "os/file.h"

/* Of lines this long, THINNED fill well under TG_SAMPLES_MOST_BYTES. */
enum { LONGEST_LINE = 512, THINNED = 1000, LARGEST_FILE = 16 << 20 };
/* Past any loss that a float holds, and small enough for sums and axes. */
static const double largest_value = 1e39, latest_time = 1e10;

typedef enum { LAST, LOWEST, HIGHEST, SUM, MEAN_OF_LOSSES, MEAN_OVER_TIME } merging;

static const struct {
    const char *name;
    merging rule;
    int digits;
} fields[TG_SAMPLE_COUNT] = {
    [TG_SAMPLE_STEP] = {"step", LAST, 15},
    [TG_SAMPLE_LOSS] = {"loss", MEAN_OF_LOSSES, 6},
    [TG_SAMPLE_LOSSES] = {"losses", SUM, 15},
    [TG_SAMPLE_LOSS_LOW] = {"loss_low", LOWEST, 6},
    [TG_SAMPLE_LOSS_HIGH] = {"loss_high", HIGHEST, 6},
    [TG_SAMPLE_NANS] = {"nans", SUM, 15},
    [TG_SAMPLE_JOB_MEMORY] = {"job_memory", HIGHEST, 15},
    [TG_SAMPLE_MEMORY] = {"memory", HIGHEST, 15},
    [TG_SAMPLE_MEMORY_LIMIT] = {"memory_limit", LAST, 15},
    [TG_SAMPLE_GPU_MEMORY] = {"gpu_memory", HIGHEST, 15},
    [TG_SAMPLE_GPU_MEMORY_LIMIT] = {"gpu_memory_limit", LAST, 15},
    [TG_SAMPLE_GPU_LOAD] = {"gpu_load", MEAN_OVER_TIME, 4},
    [TG_SAMPLE_GPU_CELSIUS] = {"gpu_celsius", HIGHEST, 4},
};

tg_sample tg_sample_empty(int attempt) {
    tg_sample sample = {.attempt = attempt};
    for (int i = 0; i < TG_SAMPLE_COUNT; i++)
        sample.values[i] = NAN;
    return sample;
}

static double mean(double first, double first_weight, double second, double second_weight) {
    double weight = first_weight + second_weight;
    return weight > 0 ? (first * first_weight + second * second_weight) / weight : second;
}

static double merge_value(const tg_sample *earlier, const tg_sample *later, int index) {
    double first = earlier->values[index], second = later->values[index];
    if (isnan(first) || isnan(second))
        return isnan(first) ? second : first;
    switch (fields[index].rule) {
    case LOWEST:
        return fmin(first, second);
    case HIGHEST:
        return fmax(first, second);
    case SUM:
        return first + second;
    case MEAN_OF_LOSSES:
        return mean(first, earlier->values[TG_SAMPLE_LOSSES], second, later->values[TG_SAMPLE_LOSSES]);
    case MEAN_OVER_TIME:
        return mean(first, earlier->seconds, second, later->seconds);
    default:
        return second;
    }
}

void tg_sample_merge(tg_sample *sample, const tg_sample *later) {
    tg_sample earlier = *sample;
    for (int i = 0; i < TG_SAMPLE_COUNT; i++)
        sample->values[i] = merge_value(&earlier, later, i);
    sample->attempt = later->attempt;
    sample->time = fmax(earlier.time, later->time);
    sample->seconds += later->seconds;
}

void tg_samples_thin(tg_samples *samples, size_t most) {
    if (samples->count <= most)
        return;
    tg_sample *all = samples->items;
    double total = 0;
    size_t attempts = 0;
    for (size_t i = 0; i < samples->count; i++) {
        total += all[i].seconds;
        attempts += i == 0 || all[i].attempt != all[i - 1].attempt;
    }
    bool apart = attempts <= most / 2;
    /* Any two neighbours that are left are together longer than this, which bounds their number. */
    double longest = 2 * total / (double)(most - (apart ? attempts : 1));
    size_t last = 0;
    for (size_t i = 1; i < samples->count; i++)
        if (all[last].seconds + all[i].seconds <= longest && (!apart || all[last].attempt == all[i].attempt))
            tg_sample_merge(&all[last], &all[i]);
        else
            all[++last] = all[i];
    samples->count = last + 1;
}

static bool find_path(char *path, const char *folder, int node, tg_error *error) {
    char name[32];
    TG_FORMAT(name, "samples.%d.jsonl", node);
    return tg_path_join(path, folder, name, error);
}

static bool is_ours(const char *folder, int node) {
    static const char start[] = "{\"version\":";
    char path[TG_PATH_MAX], line[32] = "";
    size_t got = 0;
    tg_error failure;
    if (!find_path(path, folder, node, NULL))
        return false;
    if (!tg_file_read_part(path, 0, line, sizeof line - 1, &got, &failure))
        return failure.kind == TG_ERROR_NOT_FOUND;
    /* A power cut can leave zeros in place of what was written. */
    const char *number = line + strlen(start);
    return !line[0] || (tg_text_starts_with(line, start) && number[strspn(number, "0123456789")] == '}');
}

static bool read_sample(const json_t *line, tg_sample *sample) {
    json_int_t attempt = json_integer_value(json_object_get(line, "attempt"));
    *sample = tg_sample_empty((int32_t)attempt);
    sample->time = json_number_value(json_object_get(line, "time"));
    sample->seconds = json_number_value(json_object_get(line, "seconds"));
    for (int i = 0; i < TG_SAMPLE_COUNT; i++) {
        const json_t *value = json_object_get(line, fields[i].name);
        if (json_is_number(value) && fabs(json_number_value(value)) < largest_value)
            sample->values[i] = json_number_value(value);
    }
    return attempt > 0 && attempt <= INT32_MAX && sample->time > 0 && sample->time < latest_time &&
           sample->seconds >= 0 && sample->seconds < latest_time;
}

static bool take_line(void *context, json_t *line, tg_error *error) {
    tg_samples *samples = context;
    tg_sample sample;
    return !read_sample(line, &sample) || TG_ARRAY_ADD(*samples, sample) || tg_fail_no_memory(error);
}

bool tg_samples_read(const char *folder, int node, tg_samples *samples, tg_error *error) {
    *samples = (tg_samples){0};
    char path[TG_PATH_MAX];
    tg_file_info info;
    if (!find_path(path, folder, node, error))
        return false;
    if (!tg_file_describe(path, &info, NULL) || !info.size)
        return true;
    if (info.size > LARGEST_FILE)
        return tg_fail(error, TG_ERROR_OTHER, "%s is no file of samples: it is over 16 MiB", path);
    return tg_jsonl_read(path, &(uint64_t){0}, TG_SAMPLES_VERSION, take_line, samples, error);
}

static void add_line(tg_text *text, const tg_sample *sample) {
    tg_text_add(text, "{\"attempt\":%d,\"time\":%.2f,\"seconds\":%.2f", sample->attempt, sample->time,
                sample->seconds);
    for (int i = 0; i < TG_SAMPLE_COUNT; i++)
        if (isfinite(sample->values[i]))
            tg_text_add(text, ",\"%s\":%.*g", fields[i].name, fields[i].digits, sample->values[i]);
    tg_text_add(text, "}\n");
}

/* The caller frees the text's data. */
static bool write_lines(tg_text *text, bool is_start, const tg_sample *all, size_t count, tg_error *error) {
    size_t size = (count + 1) * LONGEST_LINE;
    char *buffer = malloc(size);
    if (!buffer)
        return tg_fail_no_memory(error);
    *text = tg_text_over(buffer, size);
    if (is_start)
        tg_text_add(text, "{\"version\":%d}\n", TG_SAMPLES_VERSION);
    for (size_t i = 0; i < count; i++)
        add_line(text, &all[i]);
    return true;
}

static bool thin_file(const char *folder, int node, const char *path, tg_error *error) {
    tg_samples samples;
    tg_text text = {0};
    bool ok = tg_samples_read(folder, node, &samples, error);
    tg_samples_thin(&samples, THINNED);
    ok = ok && write_lines(&text, true, samples.items, samples.count, error) &&
         tg_durable_write(path, text.data, text.length, error);
    free(text.data);
    free(samples.items);
    return ok;
}

bool tg_samples_append(const char *folder, int node, const tg_sample *added, size_t count, tg_error *error) {
    char path[TG_PATH_MAX];
    tg_file_info info = {0};
    if (!find_path(path, folder, node, error))
        return false;
    if (!is_ours(folder, node))
        return tg_fail(error, TG_ERROR_EXISTS, "%s is the job's own file", path);
    if (tg_file_describe(path, &info, NULL) && info.size + count * LONGEST_LINE > TG_SAMPLES_MOST_BYTES &&
        !(thin_file(folder, node, path, error) && tg_file_describe(path, &info, error)))
        return false;
    tg_text text = {0};
    bool ok = write_lines(&text, info.size == 0, added, count, error) &&
              tg_jsonl_append(path, text.data, text.length, false, error);
    free(text.data);
    return ok;
}
