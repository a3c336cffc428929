#include "base/compiler.h"
#include "channel/snapshot_board.h"
#include "check.h"
#include "snapshot/buffers.h"
#include "snapshot/image.h"
#include "snapshot/pace.h"

enum { TORN = -1 };

/* A job and a supervisor, each making its moves in any order. A buffer's content is its snapshot's number. */
typedef struct {
    tg_snapshot_board board;
    tg_snapshot_buffers roles;
    int content[TG_SNAPSHOT_BUFFERS];
    int taken, newest_healthy, being_written, on_disk, judged;
} world;

static void move_job(world *self, uint64_t *seed) {
    if (tg_snapshot_board_move(&self->board, TG_BUFFER_OPEN, TG_BUFFER_FILLING)) {
        self->content[self->board.offered.id] = TORN;
    } else if (self->board.state == TG_BUFFER_FILLING && check_random(seed, 5)) {
        self->content[self->board.offered.id] = ++self->taken;
        self->board.state = TG_BUFFER_FULL;
    } else if (self->board.state == TG_BUFFER_FILLING) {
        self->board.state = TG_BUFFER_OPEN;
    }
}

static void move_supervisor(world *self, uint64_t *seed) {
    tg_snapshot_buffers *roles = &self->roles;
    switch (check_random(seed, 6)) {
    case 0:
        if (tg_snapshot_board_move(&self->board, TG_BUFFER_FULL, TG_BUFFER_CLOSED))
            tg_snapshot_buffers_take_back(roles, true);
        break;
    case 1:
        if (roles->unchecked != TG_NO_BUFFER) {
            bool healthy = check_random(seed, 4) != 0;
            CHECK(self->content[roles->unchecked] == self->taken);
            self->newest_healthy = healthy ? self->taken : self->newest_healthy;
            self->judged++;
            tg_snapshot_buffers_judge(roles, healthy);
        }
        break;
    case 2:
        if (tg_snapshot_buffers_offer(roles, check_random(seed, 2))) {
            self->board.offered.id = (uint64_t)roles->offered;
            self->board.state = TG_BUFFER_OPEN;
        }
        break;
    case 3:
        if (tg_snapshot_buffers_begin_write(roles))
            CHECK((self->being_written = self->content[roles->writing]) > self->on_disk);
        break;
    case 4:
        if (roles->writing != TG_NO_BUFFER && !check_random(seed, 4)) {
            bool ok = check_random(seed, 3) != 0;
            self->on_disk = ok ? self->being_written : self->on_disk;
            tg_snapshot_buffers_end_write(roles, ok);
        }
        break;
    default: /* the job dies, and the next has a new board */
        if (!check_random(seed, 8)) {
            tg_snapshot_buffers_take_back(roles, self->board.state == TG_BUFFER_FULL);
            self->board.state = TG_BUFFER_CLOSED;
        }
    }
}

static void test_no_order_of_events_harms_a_snapshot_that_counts(void) {
    for (uint64_t first = 0; first < 50; first++) {
        uint64_t seed = first;
        world self = {.roles = TG_NO_SNAPSHOT_BUFFERS};
        for (int move = 0; move < 5000; move++) {
            (check_random(&seed, 3) ? move_supervisor : move_job)(&self, &seed);
            const tg_snapshot_buffers *roles = &self.roles;
            CHECK(self.newest_healthy == (roles->healthy == TG_NO_BUFFER ? 0 : self.content[roles->healthy]));
            CHECK(roles->writing == TG_NO_BUFFER || self.content[roles->writing] == self.being_written);
            CHECK(roles->written == (self.on_disk && self.on_disk == self.newest_healthy));
        }
        CHECK(self.judged > 20 && self.judged >= self.taken - 1 && self.on_disk > 0);
    }
}

static void test_the_only_buffer_is_never_offered_while_it_is_checked_or_written(void) {
    tg_snapshot_buffers roles = TG_NO_SNAPSHOT_BUFFERS;
    roles.only = 1;
    CHECK(tg_snapshot_buffers_offer(&roles, false) && roles.offered == 1);
    tg_snapshot_buffers_take_back(&roles, true);
    CHECK(!tg_snapshot_buffers_offer(&roles, true));
    tg_snapshot_buffers_judge(&roles, true);
    CHECK(!tg_snapshot_buffers_offer(&roles, false) && tg_snapshot_buffers_begin_write(&roles));
    CHECK(!tg_snapshot_buffers_offer(&roles, true));
    tg_snapshot_buffers_end_write(&roles, false);
    CHECK(tg_snapshot_buffers_offer(&roles, true) && !tg_snapshot_buffers_begin_write(&roles));
    tg_snapshot_buffers_take_back(&roles, false);
    CHECK(roles.healthy == 1 && tg_snapshot_buffers_offer(&roles, true));
    tg_snapshot_buffers_take_back(&roles, true);
    CHECK(roles.healthy == TG_NO_BUFFER && roles.unchecked == 1);
}

static void test_an_image_has_every_byte_of_any_layout_on_any_number_of_threads(void) {
    enum { COUNT = 40, POOL = 3 << 20 };
    uint64_t seed = 1;
    uint8_t *pool = malloc(POOL);
    for (size_t at = 0; at < POOL; at++)
        pool[at] = (uint8_t)(1 + check_random(&seed, 255));
    for (int threads = 1; threads <= 9; threads += 2) {
        tg_snapshot_source sources[COUNT];
        for (size_t at = 0; at < COUNT; at++) {
            uint32_t size = check_random(&seed, at % 4 ? 130 : POOL - 64) * (at % 7 != 0);
            sources[at] =
                (tg_snapshot_source){(uintptr_t)pool + check_random(&seed, 64), size, 0, at % 9 == 1};
        }
        uint64_t size = tg_snapshot_image_size(sources, COUNT, 6);
        uint8_t *block = calloc((size_t)size + 64, 1), *buffer = block + (0 - (uintptr_t)block) % 64;
        tg_snapshot_image image = tg_snapshot_image_begin(buffer, sources, COUNT, "pickle", 6);
        tg_snapshot_image_fill(&image, sources, threads);
        CHECK(!tg_snapshot_image_open(&image, buffer, size - 1) &&
              tg_snapshot_image_open(&image, buffer, size));
        CHECK(memcmp(image.pickle, "pickle", 6) == 0);
        for (size_t at = 0; at < COUNT; at++) {
            const uint8_t *copy = buffer + image.storages[at].offset;
            uint8_t *back = calloc((size_t)sources[at].size + 1, 1);
            tg_snapshot_image_restore(back, copy, sources[at].size, threads);
            CHECK(!tg_snapshot_image_restore(back, copy, sources[at].size, threads));
            back[sources[at].size * 2 / 3] ^= 1;
            CHECK(tg_snapshot_image_restore(back, copy, sources[at].size, threads) == (sources[at].size > 0));
            CHECK(!memcmp(back, copy, (size_t)sources[at].size));
            free(back);
            CHECK(sources[at].lane
                      ? !sources[at].size || !*copy
                      : !memcmp(copy, (void *)(uintptr_t)sources[at].address, (size_t)sources[at].size));
        }
        ((tg_snapshot_storage *)image.storages)[COUNT - 1].size = UINT64_MAX;
        CHECK(!tg_snapshot_image_open(&image, buffer, size));
        free(block);
    }
    free(pool);
}

static const tg_failure_rate no_failures = {0};

/* An hour of 10 ms steps. Returns the share of it that snapshots took. */
static double simulate(double cost, double once, int steps_per_save, double *longest_gap) {
    tg_snapshot_pace pace = tg_snapshot_pace_start(0.01, no_failures, 0);
    double now = 0, spent = 0;
    bool saved = false;
    *longest_gap = 0;
    for (int step = 1; now < 3600; step++) {
        now += 0.01;
        saved |= steps_per_save && step % steps_per_save == 0;
        if (!tg_snapshot_pace_is_due(&pace, now, saved))
            continue;
        *longest_gap = now - pace.last > *longest_gap ? now - pace.last : *longest_gap;
        now += cost + once;
        spent += cost + once;
        tg_snapshot_pace_charge(&pace, now, cost, once);
        once = 0;
        saved = false;
    }
    return spent / now;
}

static void test_the_pace_keeps_to_its_budget_and_uses_most_of_it(void) {
    static const double costs[] = {0.01, 0.1, 0.5};
    double gap;
    for (size_t at = 0; at < TG_COUNT(costs); at++)
        for (int steps_per_save = 0; steps_per_save < 3; steps_per_save++) {
            double share = simulate(costs[at], 20 * costs[at], steps_per_save, &gap);
            CHECK(share > 0.005 && share < 0.01);
            CHECK(gap < 300 * costs[at]); /* what the first one cost is paid off little by little */
        }
    CHECK(simulate(1e-5, 0, 0, &gap) < 2e-5 && gap < 1.02);
}

static void test_one_slow_turn_at_most_doubles_the_wait_and_a_save_brings_one_turn_forward(void) {
    tg_snapshot_pace pace = tg_snapshot_pace_start(0.01, no_failures, 0);
    tg_snapshot_pace_charge(&pace, 50, 0.28, 0); /* the first, which is expected to be slow */
    CHECK(tg_snapshot_pace_is_due(&pace, 60.1, false));
    tg_snapshot_pace_charge(&pace, 80, 0.07, 0);
    tg_snapshot_pace_charge(&pace, 100, 0.07, 0);
    CHECK(!tg_snapshot_pace_is_due(&pace, 109.9, false) && tg_snapshot_pace_is_due(&pace, 110.1, false));
    tg_snapshot_pace_charge(&pace, 115, 5, 0);
    CHECK(!tg_snapshot_pace_is_due(&pace, 134.9, false) && tg_snapshot_pace_is_due(&pace, 135.1, false));
    CHECK(tg_snapshot_pace_is_due(&pace, 116, true));
    tg_snapshot_pace_charge(&pace, 116, 0.07, 0);
    CHECK(!tg_snapshot_pace_is_due(&pace, 117, true));
}

static void test_short_steps_leave_less_of_the_budget_but_never_none(void) {
    static const double rates[] = {10, 50, 1e5}, waits[] = {10, 12.7, 28};
    for (size_t at = 0; at < TG_COUNT(rates); at++) {
        tg_snapshot_pace pace = tg_snapshot_pace_start(0.01, no_failures, 0);
        pace.steps_per_second = rates[at];
        tg_snapshot_pace_charge(&pace, 100, 0.07, 0);
        tg_snapshot_pace_charge(&pace, 200, 0.07, 0);
        CHECK(!tg_snapshot_pace_is_due(&pace, 199.9 + waits[at], false));
        CHECK(tg_snapshot_pace_is_due(&pace, 200.1 + waits[at], false));
    }
}

static double pace_after(tg_failure_rate failures, double cost, double up_for) {
    tg_snapshot_pace pace = tg_snapshot_pace_start(0.01, failures, 0);
    for (int turn = 0; turn < 3; turn++)
        tg_snapshot_pace_charge(&pace, up_for, cost, 0);
    double wait = 0;
    while (!tg_snapshot_pace_is_due(&pace, up_for + wait, false))
        wait += 0.125;
    return wait;
}

static void test_frequent_failures_quicken_the_pace_until_the_job_stays_up(void) {
    tg_attempt attempts[] = {
        {.from_step = TG_NO_STEP, .outcome = {TG_ENDED_CRASH, .last_step = TG_NO_STEP, .seconds = 4}},
        {.from_step = TG_NO_STEP, .outcome = {TG_ENDED_CRASH, .last_step = 50, .seconds = 60}},
        {.from_step = 45, .outcome = {TG_ENDED_INTERRUPTED, .last_step = 60, .seconds = 14}},
        {.from_step = 60, .outcome = {TG_ENDED_HANG, .last_step = 99, .seconds = 95, .silent_seconds = 45}},
    };
    tg_failure_rate often = tg_snapshot_failure_rate(&(tg_history){.attempts = attempts, .attempt_count = 4});
    CHECK(often.count == 2 && often.seconds == 128);
    CHECK(pace_after(often, 0.125, 0) == 4);
    CHECK(pace_after(often, 8, 0) == 80); /* a tenth of the time at most */
    CHECK(pace_after(often, 0.125, 86400) == pace_after(no_failures, 0.125, 86400));
}

static void test_frequent_failures_outweigh_the_wear_of_a_disk(void) {
    for (int failures = 0; failures < 2; failures++) {
        tg_snapshot_pace pace = tg_snapshot_pace_start(0.01, (tg_failure_rate){.count = failures}, 0);
        pace.sparing_interval = 600;
        tg_snapshot_pace_charge(&pace, 100, 2, 0);
        tg_snapshot_pace_charge(&pace, 225, 2, 0);
        CHECK(tg_snapshot_pace_is_due(&pace, 256, false) == (failures > 0));
        CHECK(!tg_snapshot_pace_is_due(&pace, 254, false));
    }
}

static void test_a_large_state_is_written_out_less_often(void) {
    CHECK(tg_snapshot_write_interval(1000, 0) == 60 && tg_snapshot_write_interval(400000000, 0) == 200);
    CHECK(tg_snapshot_write_interval(UINT64_C(40) << 30, 1) == 600 &&
          tg_snapshot_write_interval(1000, 30) == 300);
}

static void test_the_tightest_limit_on_memory_counts(void) {
    static const tg_gauge_kind limits[] = {TG_GAUGE_MEMORY, TG_GAUGE_COMMIT, TG_GAUGE_GROUP_MEMORY,
                                           TG_GAUGE_PROCESS_MEMORY};
    for (size_t at = 0; at < TG_COUNT(limits); at++) {
        tg_gauge gauges[TG_GAUGE_COUNT] = {
            [TG_GAUGE_MEMORY] = {0, 100000}, [TG_GAUGE_SHARED_MEMORY] = {64, 64}};
        gauges[limits[at]] = (tg_gauge){600, 1000};
        CHECK(tg_snapshot_memory_allows(gauges, 0, 200) && !tg_snapshot_memory_allows(gauges, 0, 201));
        gauges[limits[at]].used += 100; /* the first buffer */
        CHECK(tg_snapshot_memory_allows(gauges, 100, 200) && !tg_snapshot_memory_is_short(gauges, 200));
        gauges[limits[at]].used = 901;
        CHECK(tg_snapshot_memory_is_short(gauges, 200) && !tg_snapshot_memory_is_short(gauges, 20));
        gauges[limits[at]].used = 960;
        CHECK(tg_snapshot_memory_is_short(gauges, 20) && !tg_snapshot_memory_is_short(gauges, 5));
    }
}

static void test_a_signal_waits_only_for_a_running_loop_and_only_once(void) {
    tg_snapshot_board board = {.longest_deferral = 30, .step_time = 2000000};
    CHECK(!tg_snapshot_board_notify(&board, 100, true) && !board.noticed);
    board.taker = 7;
    CHECK(tg_snapshot_board_notify(&board, 100, false) && board.noticed);
    CHECK(tg_snapshot_board_notify(&board, 113, true) && !tg_snapshot_board_defers(&board, 114));
    tg_snapshot_board_extend(&board, 113);
    CHECK(tg_snapshot_board_defers(&board, 129) && !tg_snapshot_board_defers(&board, 130));
    tg_snapshot_board_end_deferral(&board, 120);
    CHECK(!tg_snapshot_board_notify(&board, 120.5, false) && tg_snapshot_board_notify(&board, 120.5, true));
}

int main(void) {
    RUN(test_no_order_of_events_harms_a_snapshot_that_counts);
    RUN(test_the_only_buffer_is_never_offered_while_it_is_checked_or_written);
    RUN(test_an_image_has_every_byte_of_any_layout_on_any_number_of_threads);
    RUN(test_the_pace_keeps_to_its_budget_and_uses_most_of_it);
    RUN(test_one_slow_turn_at_most_doubles_the_wait_and_a_save_brings_one_turn_forward);
    RUN(test_short_steps_leave_less_of_the_budget_but_never_none);
    RUN(test_frequent_failures_quicken_the_pace_until_the_job_stays_up);
    RUN(test_frequent_failures_outweigh_the_wear_of_a_disk);
    RUN(test_a_large_state_is_written_out_less_often);
    RUN(test_the_tightest_limit_on_memory_counts);
    RUN(test_a_signal_waits_only_for_a_running_loop_and_only_once);
    return 0;
}
