#include <math.h>

#include "base/text.h"
#include "check.h"
#include "journal/samples.h"
#include "os/file.h"
#include "os/process.h"

static char folder[64], path[128];

static tg_sample make(int attempt, double time, double loss) {
    tg_sample sample = tg_sample_empty(attempt);
    double *values = sample.values;
    sample.time = 1.8e9 + time;
    sample.seconds = 10;
    values[TG_SAMPLE_STEP] = time;
    values[TG_SAMPLE_MEMORY] = values[TG_SAMPLE_JOB_MEMORY] = values[TG_SAMPLE_MEMORY_LIMIT] = 123456789012;
    values[isnan(loss) ? TG_SAMPLE_NANS : TG_SAMPLE_LOSSES] = 1;
    values[TG_SAMPLE_LOSS] = values[TG_SAMPLE_LOSS_LOW] = values[TG_SAMPLE_LOSS_HIGH] = loss;
    return sample;
}

static void test_merging_weighs_each_mean_and_keeps_the_extremes(void) {
    tg_sample first = make(1, 10, 1), second = make(1, 20, 5);
    first.values[TG_SAMPLE_LOSSES] = 3;
    first.values[TG_SAMPLE_GPU_CELSIUS] = 80;
    first.values[TG_SAMPLE_GPU_LOAD] = 100;
    second.values[TG_SAMPLE_GPU_LOAD] = 0;
    second.seconds = 30;
    tg_sample_merge(&first, &second);
    const double *values = first.values;
    CHECK(values[TG_SAMPLE_LOSS] == 2 && values[TG_SAMPLE_LOSS_LOW] == 1 && values[TG_SAMPLE_LOSS_HIGH] == 5);
    CHECK(values[TG_SAMPLE_GPU_LOAD] == 25 && values[TG_SAMPLE_GPU_CELSIUS] == 80);
    CHECK(values[TG_SAMPLE_STEP] == 20 && isnan(values[TG_SAMPLE_GPU_MEMORY]) && first.seconds == 40);
}

static void test_thinning_keeps_to_its_bound_whatever_the_lengths_and_attempts(void) {
    static tg_sample all[2000];
    uint64_t seed = 9;
    for (int round = 0; round < 200; round++) {
        tg_samples samples = {.items = all, .count = 1 + check_random(&seed, TG_COUNT(all))};
        size_t count = samples.count, most = 4 + check_random(&seed, 300);
        uint32_t attempt_length = 1 + check_random(&seed, 200);
        for (size_t i = 0; i < count; i++) {
            all[i] = make(1 + (int)(i / attempt_length), (double)i, 1);
            all[i].seconds = round % 10 ? pow(check_random(&seed, 10), round % 4) : 0;
        }
        tg_samples_thin(&samples, most);
        double losses = 0;
        for (size_t i = 0; i < samples.count; i++)
            losses += all[i].values[TG_SAMPLE_LOSSES];
        CHECK(samples.count <= most && losses == (double)count);
    }
}

static void test_a_long_run_stays_small_and_keeps_one_early_spike_and_one_nan(void) {
    enum { COUNT = 10000, BATCH = 50, SPIKE = 777, NAN_AT = 1500 };
    for (int at = 0; at < COUNT; at += BATCH) {
        tg_sample batch[BATCH];
        for (int i = at; i < at + BATCH; i++)
            batch[i - at] = make(1 + i / 1000, i * 10.0, i == SPIKE ? 99 : i == NAN_AT ? NAN : 0.5);
        tg_file_info info;
        CHECK(tg_samples_append(folder, 0, batch, BATCH, NULL) && tg_file_describe(path, &info, NULL));
        CHECK(info.size <= TG_SAMPLES_MOST_BYTES);
    }
    tg_samples samples;
    CHECK(tg_samples_read(folder, 0, &samples, NULL) && samples.count >= 400 && samples.count < COUNT / 2);
    int spikes = 0, nans = 0;
    for (const tg_sample *sample = samples.items; sample < samples.items + samples.count; sample++) {
        double step = sample->values[TG_SAMPLE_STEP];
        spikes += sample->values[TG_SAMPLE_LOSS_HIGH] == 99 && fabs(step - SPIKE * 10) < 300;
        nans += sample->values[TG_SAMPLE_NANS] == 1 && fabs(step - NAN_AT * 10) < 300;
    }
    CHECK(spikes == 1 && nans == 1);
    free(samples.items);
}

static void replace_file(const char *text) {
    tg_file file;
    CHECK(tg_file_open(&file, path, TG_OPEN_CREATE, NULL) && tg_file_write(file, text, strlen(text), NULL));
    tg_file_close(&file);
}

static void test_a_torn_line_costs_only_itself(void) {
    replace_file(
        "{\"version\":1}\r\n\r\n{\"attempt\":1,\"time\":5,\"step\":7,\"new\":1}\r\n{\"attempt\":1,\"ti");
    tg_sample next = make(2, 10, 0.25);
    tg_samples samples;
    CHECK(tg_samples_append(folder, 0, &next, 1, NULL) && tg_samples_read(folder, 0, &samples, NULL));
    CHECK(samples.count == 2 && samples.items[0].values[TG_SAMPLE_STEP] == 7);
    CHECK(samples.items[1].values[TG_SAMPLE_LOSS] == 0.25);
    free(samples.items);
}

static void test_a_later_format_is_refused(void) {
    replace_file("{\"version\":2}\n");
    tg_samples samples;
    tg_error error;
    CHECK(!tg_samples_read(folder, 0, &samples, &error));
    CHECK_CONTAINS(error.text, "from a later trainguard");
    free(samples.items);
}

static void test_a_jobs_file_of_our_name_is_not_written_to(void) {
    replace_file("{\"version\":1,\"text\":\"a\"}\n");
    tg_sample next = make(1, 10, 0.25);
    CHECK(!tg_samples_append(folder, 0, &next, 1, NULL));
}

int main(void) {
    TG_FORMAT(folder, "test-samples-%lld", (long long)tg_process_id());
    TG_FORMAT(path, "%s/samples.0.jsonl", folder);
    CHECK(tg_file_remove(folder, NULL) && tg_folder_make(folder, NULL));
    RUN(test_merging_weighs_each_mean_and_keeps_the_extremes);
    RUN(test_thinning_keeps_to_its_bound_whatever_the_lengths_and_attempts);
    RUN(test_a_long_run_stays_small_and_keeps_one_early_spike_and_one_nan);
    RUN(test_a_torn_line_costs_only_itself);
    RUN(test_a_later_format_is_refused);
    RUN(test_a_jobs_file_of_our_name_is_not_written_to);
    CHECK(tg_file_remove(folder, NULL));
    return 0;
}
