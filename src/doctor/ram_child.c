#include "doctor/ram_child.h"

#include <stdlib.h>
#include <uv.h>

#include "doctor/fault_injection.h"
#include "doctor/patterns.h"
#include "os/clock.h"
#include "os/cores.h"
#include "os/stress.h"
#include "os/usage.h"

/* A follow-up covers more than any cache holds. */
enum { WORDS = TG_RAM_BLOCK / 8, FOLLOW_UP_BLOCKS = 32, FOLLOW_UP_PASSES = 6, BLOCKS_BETWEEN_LOOKS = 8 };
static const int64_t least_reserve = 256 << 20;
/* The rest of the first pass takes about as long again. */
static const double claiming_share = 0.4;

typedef struct {
    tg_ram_shared *shared;
    int cpus[TG_CPUS_MAX], cpu_count; /* one of each physical core */
    int64_t reserve;
    uint64_t swapped_out;
    double claiming_end, end;
    atomic_bool erred;
} ram_test;

typedef struct {
    ram_test *test;
    tg_ram_share *share;
    uv_thread_t thread;
    size_t number, quota, count, first_bad;
    uint64_t **blocks;
    int cpu;
} worker;

static void move_to(worker *self, size_t turn) {
    int cpu = self->test->cpus[turn % (size_t)self->test->cpu_count];
    self->cpu = tg_cores_pin(cpu, NULL) ? cpu : -1;
}

static tg_pattern_words pattern_of(const worker *self, uint64_t pass, size_t block, bool inverted) {
    tg_pattern_words pattern = tg_pattern_choose(pass, block * TG_RAM_THREADS + self->number);
    return inverted ? tg_pattern_invert(pattern) : pattern;
}

static void fill(worker *self, size_t block, tg_pattern_words pattern) {
    uint64_t *words = self->blocks[block];
    tg_pattern_fill(words, WORDS, pattern);
    uint64_t beat = self->test->shared->head.beats++;
    if (self->number == 0 && block == 0 && tg_fault_injection_wants("ram-cell"))
        words[WORDS / 2] |= 1 << 9;
    if (tg_fault_injection_wants("ram-core"))
        words[beat * 4099 % WORDS] ^= 1 << 9;
}

static void check(worker *self, size_t block, tg_pattern_words pattern) {
    tg_ram_share *share = self->share;
    tg_mismatch wrong = tg_pattern_check(self->blocks[block], WORDS, pattern);
    self->test->shared->head.beats++;
    if (!wrong.count)
        return;
    if (!share->wrong_words)
        self->first_bad = block;
    share->wrong_words += wrong.count;
    /* A place is kept for each core, so that one which errs everywhere cannot crowd the other out. */
    int kept = 0;
    for (int i = 0; i < share->error_count; i++)
        kept += share->errors[i].core == self->cpu;
    if (kept < TG_RAM_ERRORS / 2 && share->error_count < TG_RAM_ERRORS)
        share->errors[share->error_count++] = (tg_ram_error){(uintptr_t)(self->blocks[block] + wrong.index),
                                                             wrong.expected, wrong.found, self->cpu};
}

static bool may_go_on(const worker *self, size_t block) {
    if (block % BLOCKS_BETWEEN_LOOKS == 0 && tg_usage_spare_memory().bytes < self->test->reserve / 2)
        self->test->shared->retreated = true;
    return !self->test->shared->retreated;
}

/* All is written before any is read, so that it comes back from RAM and not from a cache. */
static bool finish_pass(worker *self, uint64_t pass, size_t first, size_t end) {
    for (size_t block = first; block < end && may_go_on(self, block); block++) {
        check(self, block, pattern_of(self, pass, block, false));
        fill(self, block, pattern_of(self, pass, block, true));
    }
    for (size_t block = first; block < end && may_go_on(self, block); block++)
        check(self, block, pattern_of(self, pass, block, true));
    return !self->test->shared->retreated;
}

static bool make_pass(worker *self, uint64_t pass, size_t first, size_t end) {
    for (size_t block = first; block < end && may_go_on(self, block); block++)
        fill(self, block, pattern_of(self, pass, block, false));
    return finish_pass(self, pass, first, end);
}

/* Claiming a block is also the first step of the first pass. */
static void claim(worker *self) {
    const ram_test *test = self->test;
    for (; self->count < self->quota; self->count++) {
        tg_spare_memory spare = tg_usage_spare_memory();
        bool has_enough = tg_clock_now() > test->claiming_end || spare.swapped_out != test->swapped_out;
        if (spare.bytes < test->reserve || (self->count > 0 && has_enough) ||
            !(self->blocks[self->count] = tg_stress_claim(TG_RAM_BLOCK)))
            break;
        fill(self, self->count, pattern_of(self, 0, self->count, false));
    }
}

static void follow_up(worker *self, uint64_t pass) {
    size_t first = self->first_bad - self->first_bad % FOLLOW_UP_BLOCKS;
    size_t end = first + FOLLOW_UP_BLOCKS < self->count ? first + FOLLOW_UP_BLOCKS : self->count;
    size_t suspect = self->number + pass, others = (size_t)self->test->cpu_count - 1;
    for (size_t turn = 0; turn < FOLLOW_UP_PASSES; turn++) {
        bool is_control = turn % 2 == 0 && others > 0;
        uint64_t before = self->share->wrong_words;
        move_to(self, is_control ? suspect + 1 + turn / 2 % others : suspect);
        if (!make_pass(self, pass, first, end) || self->cpu < 0)
            return;
        if (is_control)
            self->share->clean_controls += self->share->wrong_words == before;
        else
            self->share->relapses += self->share->wrong_words != before;
    }
}

static void work(void *context) {
    worker *self = context;
    ram_test *test = self->test;
    move_to(self, self->number);
    claim(self);
    if (--test->shared->claiming == 0)
        tg_fault_injection_process("ram-crash", "ram-hang");
    for (uint64_t pass = 0; self->count > 0; pass++) {
        double start = tg_clock_now();
        move_to(self, self->number + pass);
        if (!(pass ? make_pass : finish_pass)(self, pass, 0, self->count))
            break;
        self->share->bytes = (uint64_t)self->count * TG_RAM_BLOCK;
        self->share->passes++;
        if (self->share->wrong_words) {
            test->erred = true;
            follow_up(self, pass);
        }
        /* It stops where the next pass would end further past the budget than it now stands before it. */
        double now = tg_clock_now();
        if (test->erred || now + (now - start) / 2 > test->end)
            break;
    }
    for (size_t block = 0; block < self->count; block++, test->shared->head.beats++)
        tg_stress_release(self->blocks[block], TG_RAM_BLOCK);
}

static void list_cores(ram_test *test) {
    tg_cores cores;
    tg_cores_read(&cores);
    tg_cpus left = cores.allowed;
    for (int cpu = -1; (cpu = tg_cpus_next(&left, cpu)) >= 0;) {
        tg_cpus siblings = tg_cores_siblings(&cores, cpu);
        left = tg_cpus_without(&left, &siblings);
        test->cpus[test->cpu_count++] = cpu;
    }
}

static void run_workers(ram_test *test, uint64_t **blocks, size_t block_count) {
    worker workers[TG_RAM_THREADS];
    size_t count = test->cpu_count < TG_RAM_THREADS ? (size_t)test->cpu_count : TG_RAM_THREADS, started = 0;
    count = block_count < count ? block_count : count;
    test->shared->claiming = (int)count;
    test->shared->head.testing = true;
    for (size_t i = 0; i < count; i++) {
        size_t first = block_count * i / count, end = block_count * (i + 1) / count;
        worker *self = &workers[started];
        *self = (worker){.test = test,
                         .share = &test->shared->shares[i],
                         .number = i,
                         .quota = end - first,
                         .blocks = blocks + first};
        if (uv_thread_create(&self->thread, work, self) == 0)
            started++;
        else
            test->shared->claiming--;
    }
    for (size_t i = 0; i < started; i++)
        uv_thread_join(&workers[i].thread);
}

void tg_ram_child_work(tg_child_shared *head) {
    tg_ram_shared *shared = (tg_ram_shared *)head;
    tg_spare_memory spare = tg_usage_spare_memory();
    double now = tg_clock_now();
    /* Programs such as earlyoom start killing when a tenth is left. */
    ram_test test = {.shared = shared,
                     .reserve = spare.total / 8 > least_reserve ? spare.total / 8 : least_reserve,
                     .swapped_out = spare.swapped_out,
                     .claiming_end = now + claiming_share * head->seconds,
                     .end = now + head->seconds};
    shared->total_bytes = spare.total;
    list_cores(&test);
    int64_t room = spare.bytes - test.reserve, calm = spare.before_swap - least_reserve;
    room = calm < room ? calm : room;
    uint64_t bytes = room > 0 ? (uint64_t)room : 0;
    if (shared->most_bytes && shared->most_bytes < bytes)
        bytes = shared->most_bytes;
    size_t block_count = bytes / TG_RAM_BLOCK;
    uint64_t **blocks = block_count ? calloc(block_count, sizeof *blocks) : NULL;
    if (blocks)
        run_workers(&test, blocks, block_count);
    else
        TG_FORMAT(head->obstacle, "too little RAM is free, once %s is left to other programs",
                  tg_text_size((uint64_t)test.reserve).text);
    free(blocks);
    shared->seconds_taken = tg_clock_now() - now;
}
