#include "doctor/gpu_child.h"

#include <math.h>

#include "base/text.h"
#include "doctor/fault_injection.h"
#include "doctor/gpu_survey.h"
#include "doctor/kernels.h"
#include "doctor/patterns.h"
#include "gpu/cuda.h"
#include "os/clock.h"

enum { BUFFER = 16 << 20, CHUNK = 256 << 20, MOST_CHUNKS = 4096, BLOCKS_PER_PROCESSOR = 8 };
enum { KERNELS_IN_A_ROW = 4, LONGEST_KERNEL = 1 << 20 };
/* Kernels are kept short, so that they stay well inside the display timeout of Windows. */
static const double kernel_seconds = 0.01, reading_seconds = 0.25;

typedef struct {
    tg_gpu_test_shared *shared;
    const tg_cuda *cuda;
    tg_nvml *nvml;
    void *fill, *check, *arithmetic[2];
    uint64_t lengths[2]; /* of those two, in rounds */
    unsigned blocks;
    uint64_t *host;                   /* BUFFER bytes, pinned */
    tg_cuda_address buffer, mismatch; /* as many; and a tg_mismatch */
    double next_reading;
    struct {
        tg_cuda_address address;
        size_t size;
    } chunks[MOST_CHUNKS];
    size_t chunk_count;
} gpu_test;

/* An error is the test's obstacle until it has set up, and the GPU's fault after that. */
static bool succeeds(gpu_test *test, int error, const char *doing) {
    tg_gpu_test_shared *shared = test->shared;
    shared->head.beats++;
    if (!error)
        return true;
    const char *name = tg_cuda_error_name(test->cuda, error);
    if ((shared->head.testing && error != TG_CUDA_OUT_OF_MEMORY) || error == TG_CUDA_ECC_UNCORRECTABLE)
        TG_FORMAT(shared->fault, "%s ended in %s", doing, name);
    else
        TG_FORMAT(shared->head.obstacle, "%s ended in %s", doing, name);
    return false;
}

static void take_reading(gpu_test *test) {
    tg_gpu_test_shared *shared = test->shared;
    test->next_reading = tg_clock_now() + reading_seconds;
    if (!test->nvml)
        return;
    shared->gpu = tg_nvml_sample(test->nvml)->devices[shared->nvml_index];
    shared->condition = tg_nvml_condition(test->nvml, shared->nvml_index);
    shared->has_readings = true;
    shared->readings++;
    shared->throttled_readings += shared->gpu.throttled == 1;
    shared->hottest = (int)fmax(shared->hottest, shared->gpu.celsius);
    shared->widest_link = (int)fmax(shared->widest_link, shared->condition.link_width);
    shared->best_generation = (int)fmax(shared->best_generation, shared->condition.link_generation);
}

/* The wait is counted in short pieces, so that it is not spent while this process is stopped or starved. */
static bool wait_for_kernels(gpu_test *test) {
    double limit = test->shared->even_if_busy ? 60 : 5, waited = 0, looked = tg_clock_now();
    int error;
    while ((error = test->cuda->query_stream(NULL)) == TG_CUDA_NOT_READY) {
        if (waited > limit) {
            TG_FORMAT(test->shared->fault, "a kernel that takes milliseconds had not ended after %.0f s",
                      limit);
            return false;
        }
        tg_clock_sleep(0.0002);
        double now = tg_clock_now();
        waited += fmin(now - looked, 0.05);
        looked = now;
        test->shared->head.beats++;
    }
    return succeeds(test, error, "a kernel");
}

static bool run(gpu_test *test, void *kernel, tg_cuda_address address, uint64_t count, uint64_t first,
                uint64_t second) {
    void *parameters[] = {&address, &count, &first, &second, &test->mismatch};
    int error =
        test->cuda->launch(kernel, test->blocks, 1, 1, TG_KERNEL_THREADS, 1, 1, 0, NULL, parameters, NULL);
    return succeeds(test, error, "a launch") && wait_for_kernels(test);
}

static bool upload(gpu_test *test, tg_cuda_address to, const void *from, size_t size) {
    return succeeds(test, test->cuda->upload(to, from, size), "a copy to the GPU");
}

static bool download(gpu_test *test, void *to, tg_cuda_address from, size_t size) {
    return succeeds(test, test->cuda->download(to, from, size), "a copy from the GPU");
}

static bool inject_fault(gpu_test *test, const char *kind, tg_cuda_address address) {
    uint8_t byte;
    if (!tg_fault_injection_wants(kind))
        return true;
    return download(test, &byte, address, 1) && upload(test, address, &(uint8_t){byte ^ 2}, 1);
}

static void note_mismatch(gpu_test *test, const tg_mismatch *wrong, const char *where,
                          tg_cuda_address address) {
    tg_gpu_stage_result *result = &test->shared->stages[test->shared->stage];
    if (wrong->count && !result->errors)
        TG_FORMAT(result->first_error, "%s, the word at %llx was %016llx instead of %016llx", where,
                  address + 8 * wrong->index, (unsigned long long)wrong->found,
                  (unsigned long long)wrong->expected);
    result->errors += wrong->count;
}

static bool fill(gpu_test *test, tg_cuda_address address, size_t size, tg_pattern_words pattern) {
    return run(test, test->fill, address, size / 8, pattern.start, pattern.step);
}

static bool check(gpu_test *test, tg_cuda_address address, size_t size, tg_pattern_words pattern,
                  const char *where) {
    tg_mismatch wrong = {0};
    if (!upload(test, test->mismatch, &wrong, sizeof wrong) ||
        !run(test, test->check, address, size / 8, pattern.start, pattern.step) ||
        !download(test, &wrong, test->mismatch, sizeof wrong))
        return false;
    note_mismatch(test, &wrong, where, address);
    return true;
}

/* Each direction is checked at its far end, against a pattern that did not travel. */
static bool test_transfers(gpu_test *test, tg_gpu_stage_result *result) {
    tg_pattern_words pattern = tg_pattern_choose(2 * result->rounds, 0), inverse = tg_pattern_invert(pattern);
    tg_pattern_fill(test->host, BUFFER / 8, pattern);
    double start = tg_clock_now();
    if (!upload(test, test->buffer, test->host, BUFFER))
        return false;
    double middle = tg_clock_now();
    if (!inject_fault(test, "gpu-transfer", test->buffer + BUFFER / 2) ||
        !check(test, test->buffer, BUFFER, pattern, "after a copy to the GPU") ||
        !fill(test, tg_fault_injection_wants("gpu-crash") ? 0 : test->buffer, BUFFER, inverse))
        return false;
    double again = tg_clock_now();
    if (!download(test, test->host, test->buffer, BUFFER))
        return false;
    test->shared->copying_seconds += middle - start + tg_clock_now() - again;
    tg_mismatch wrong = tg_pattern_check(test->host, BUFFER / 8, inverse);
    note_mismatch(test, &wrong, "after a copy from the GPU", test->buffer);
    result->bytes += 2 * BUFFER;
    result->rounds += 2;
    return true;
}

/* A desktop needs room, and Windows would move what does not fit to RAM, unnoticed. */
static bool claim_memory(gpu_test *test) {
    tg_gpu_test_shared *shared = test->shared;
    size_t spare = 0, total = 0;
    int integrated = 0, device = 0;
    if (!succeeds(test, test->cuda->get_memory(&spare, &total), "asking for its memory"))
        return false;
    test->cuda->get_device(&device, shared->ordinal);
    test->cuda->get_attribute(&integrated, TG_CUDA_INTEGRATED, device);
    uint64_t reserve =
        integrated || shared->even_if_busy ? spare / 2 : CHUNK + (shared->has_desktop ? total / 10 : 0);
    uint64_t left = spare > reserve ? spare - reserve : 0;
    left = shared->most_bytes && shared->most_bytes < left ? shared->most_bytes : left;
    for (left -= left % 4096; left && test->chunk_count < MOST_CHUNKS; test->chunk_count++) {
        size_t size = test->chunks[test->chunk_count].size = left < CHUNK ? left : CHUNK;
        if (test->cuda->allocate(&test->chunks[test->chunk_count].address, size) != 0)
            break;
        shared->stages[TG_GPU_MEMORY].bytes += size;
        shared->head.beats++;
        left -= size;
    }
    return succeeds(test, test->chunk_count ? 0 : TG_CUDA_OUT_OF_MEMORY, "claiming its memory");
}

/* All is written before any is read, so that it comes back from memory and not from a cache. */
static bool hold_pattern(gpu_test *test, uint64_t pass, bool inverted) {
    for (int reading = 0; reading < 2; reading++) {
        for (size_t i = 0; i < test->chunk_count; i++) {
            tg_pattern_words pattern = tg_pattern_choose(pass, i);
            pattern = inverted ? tg_pattern_invert(pattern) : pattern;
            tg_cuda_address address = test->chunks[i].address;
            size_t size = test->chunks[i].size;
            if (!(reading ? check(test, address, size, pattern, "read back")
                          : fill(test, address, size, pattern)))
                return false;
        }
        if (!reading && !inject_fault(test, "gpu-memory", test->chunks[test->chunk_count - 1].address + 1000))
            return false;
    }
    return true;
}

static bool test_memory(gpu_test *test, tg_gpu_stage_result *result) {
    uint64_t pass = result->rounds / 2;
    if ((!pass && !claim_memory(test)) || !hold_pattern(test, pass, false) || !hold_pattern(test, pass, true))
        return false;
    result->rounds += 2;
    return true;
}

/* The right answer is what most of three blocks gave. */
static void compare_blocks(gpu_test *test, tg_gpu_stage_result *result, tg_pattern_words input, bool tensor) {
    const uint64_t *words = test->host, *processors = words + (size_t)test->blocks * TG_KERNEL_THREADS;
    const uint64_t *middle = words + (size_t)test->blocks / 2 * TG_KERNEL_THREADS;
    const uint64_t *last = processors - TG_KERNEL_THREADS;
    for (size_t at = 0; at < (size_t)test->blocks * TG_KERNEL_THREADS; at++) {
        size_t thread = at % TG_KERNEL_THREADS;
        uint64_t right = middle[thread] == last[thread] ? last[thread] : words[thread];
        bool untouched = words[at] == tg_pattern_word(input, thread);
        if ((words[at] != right || untouched) && result->errors++ == 0)
            TG_FORMAT(result->first_error, "multiprocessor %llu, in its %s, gave %016llx where %s %016llx",
                      (unsigned long long)processors[at / TG_KERNEL_THREADS],
                      tensor ? "tensor cores" : "plain arithmetic", (unsigned long long)words[at],
                      untouched ? "it was given" : "the others gave", (unsigned long long)right);
    }
}

static bool test_arithmetic(gpu_test *test, tg_gpu_stage_result *result) {
    bool tensor = result->rounds % 2 && test->arithmetic[1];
    size_t size = (size_t)test->blocks * TG_KERNEL_THREADS * 8;
    tg_pattern_words input = tg_pattern_choose(2 * result->rounds, 1);
    for (size_t block = 0; block < test->blocks; block++)
        tg_pattern_fill(test->host + block * TG_KERNEL_THREADS, TG_KERNEL_THREADS, input);
    if (!upload(test, test->buffer, test->host, size) ||
        !inject_fault(test, "gpu-arithmetic", test->buffer + 3000))
        return false;
    /* Several kernels in a row keep it hot. Each grows until it is as long as is safe on this GPU. */
    for (int i = 0; i < KERNELS_IN_A_ROW; i++) {
        double start = tg_clock_now();
        uint64_t count = tg_fault_injection_wants("gpu-hang") ? UINT64_MAX : test->lengths[tensor];
        if (!run(test, test->arithmetic[tensor], test->buffer, count, test->buffer + size, 0))
            return false;
        if (tg_clock_now() - start < kernel_seconds && test->lengths[tensor] < LONGEST_KERNEL)
            test->lengths[tensor] *= 2;
    }
    if (!download(test, test->host, test->buffer, size + (size_t)test->blocks * 8))
        return false;
    compare_blocks(test, result, input, tensor);
    test->shared->used_tensor_cores |= tensor;
    result->rounds++;
    return true;
}

static bool load_kernel(gpu_test *test, const char *ptx, const char *name, void **kernel) {
    void *module;
    return succeeds(test, test->cuda->load_module(&module, ptx), "compiling its kernels") &&
           succeeds(test, test->cuda->get_function(kernel, module, name), "loading its kernels");
}

static bool set_up(gpu_test *test) {
    tg_gpu_test_shared *shared = test->shared;
    tg_error error;
    const tg_cuda *cuda = test->cuda = tg_cuda_open(&error);
    if (!cuda) {
        TG_FORMAT(shared->head.obstacle, "%s", error.text);
        return false;
    }
    test->nvml = shared->nvml_index == TG_GPU_UNKNOWN ? NULL : tg_nvml_open();
    int device, processors;
    void *context;
    size_t spare, total;
    if (!succeeds(test, cuda->get_device(&device, shared->ordinal), "opening the GPU") ||
        !succeeds(test, cuda->get_attribute(&processors, TG_CUDA_PROCESSOR_COUNT, device),
                  "opening the GPU") ||
        !succeeds(test, cuda->retain_context(&context, device), "making a context") ||
        !succeeds(test, cuda->set_context(context), "making a context") ||
        !succeeds(test, cuda->get_memory(&spare, &total), "asking for its memory"))
        return false;
    shared->total_bytes = total;
    tg_gauge memory = {(int64_t)(total - spare), (int64_t)total};
    if (!test->nvml && !shared->even_if_busy && tg_gpu_survey_holds_a_job(memory, true)) {
        TG_FORMAT(shared->head.obstacle, "another job seems to hold %s of its memory",
                  tg_text_size(total - spare).text);
        return false;
    }
    unsigned most_blocks = BUFFER / 8 / (TG_KERNEL_THREADS + 1);
    test->blocks = (unsigned)fmin(processors * BLOCKS_PER_PROCESSOR, most_blocks);
    return load_kernel(test, tg_kernels_plain, "fill", &test->fill) &&
           load_kernel(test, tg_kernels_plain, "check", &test->check) &&
           load_kernel(test, tg_kernels_plain, "compute", &test->arithmetic[0]) &&
           (shared->capability < TG_KERNEL_TENSOR_CAPABILITY ||
            load_kernel(test, tg_kernels_tensor, "tensor", &test->arithmetic[1])) &&
           succeeds(test, cuda->allocate_host((void **)&test->host, BUFFER), "claiming pinned RAM") &&
           succeeds(test, cuda->allocate(&test->buffer, BUFFER), "claiming its memory") &&
           succeeds(test, cuda->allocate(&test->mismatch, sizeof(tg_mismatch)), "claiming its memory");
}

static const struct {
    const char *name;
    double share;
    bool (*make_round)(gpu_test *test, tg_gpu_stage_result *result);
} stages[TG_GPU_STAGE_COUNT] = {
    {"transfers", 0.1, test_transfers}, {"memory", 0.45, test_memory}, {"arithmetic", 0.45, test_arithmetic}};

static bool run_stage(gpu_test *test, tg_gpu_stage stage) {
    tg_gpu_test_shared *shared = test->shared;
    tg_gpu_stage_result *result = &shared->stages[shared->stage = stage];
    TG_FORMAT(shared->head.doing, "GPU %d: %s", shared->ordinal, stages[stage].name);
    for (double start = tg_clock_now();
         !result->errors &&
         (result->rounds < 2 || result->seconds < stages[stage].share * shared->head.seconds);) {
        if (!stages[stage].make_round(test, result))
            return false;
        result->seconds = tg_clock_now() - start;
        if (tg_clock_now() >= test->next_reading)
            take_reading(test);
    }
    return result->finished = true;
}

void tg_gpu_child_work(tg_child_shared *head) {
    static gpu_test test;
    test.lengths[0] = test.lengths[1] = 16;
    test.shared = (tg_gpu_test_shared *)head;
    if (!set_up(&test))
        return;
    head->testing = true;
    for (tg_gpu_stage stage = 0; stage < TG_GPU_STAGE_COUNT && run_stage(&test, stage);)
        stage++;
    take_reading(&test);
}
