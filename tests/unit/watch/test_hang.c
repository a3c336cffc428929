#include "check.h"
#include "watch/signs.h"

static tg_hang hang;
static double now;

static void begin(double hang_after) {
    hang = (tg_hang){.hang_after = hang_after};
    tg_hang_start(&hang, 1, now);
    tg_hang_progress(&hang, TG_PHASE_STEP, 100);
}

/* The seconds until `wanted`, with every survey giving `sign`; -1 if that takes longer than `seconds`. */
static double time_to(tg_hang_verdict wanted, tg_sign sign, int seconds) {
    for (int tick = 1; tick <= 10 * seconds; tick++) {
        if (tg_hang_tick(&hang, now += 0.1) == wanted)
            return tick / 10.0;
        if (tg_hang_wants_survey(&hang))
            tg_hang_surveyed(&hang, sign);
    }
    return -1;
}

static void test_steady_job_is_warned_then_overdue_within_50_seconds(void) {
    begin(0);
    double warned = time_to(TG_HANG_WARN, TG_SIGN_NONE, 100);
    double overdue = warned + time_to(TG_HANG_OVERDUE, TG_SIGN_NONE, 100);
    CHECK(warned > 20 && overdue > warned + 10 && overdue < 50);
}

static void test_hold_and_advance_defer_for_ever(void) {
    begin(0);
    CHECK(time_to(TG_HANG_OVERDUE, TG_SIGN_HOLD, 86400) < 0);
    CHECK(time_to(TG_HANG_OVERDUE, TG_SIGN_ADVANCE, 86400) < 0);
    double after = time_to(TG_HANG_OVERDUE, TG_SIGN_NONE, 100);
    CHECK(after > 20);
}

static void test_doubt_waits_far_longer_but_not_for_ever(void) {
    begin(0);
    double overdue = time_to(TG_HANG_OVERDUE, TG_SIGN_DOUBT, 3600);
    CHECK(overdue > 900 && overdue < 1800);
    begin(300);
    overdue = time_to(TG_HANG_OVERDUE, TG_SIGN_DOUBT, 3600);
    CHECK(overdue > 600 && overdue < 900);
}

static void test_time_in_which_we_did_not_run_does_not_count(void) {
    begin(0);
    CHECK(time_to(TG_HANG_OVERDUE, TG_SIGN_NONE, 20) < 0);
    now += 8 * 3600;
    CHECK(time_to(TG_HANG_OVERDUE, TG_SIGN_NONE, 100) > 20);
}

static void test_each_phase_learns_its_own_pace(void) {
    begin(0);
    CHECK(time_to(TG_HANG_OVERDUE, TG_SIGN_NONE, 40) < 0);
    tg_hang_progress(&hang, TG_PHASE_STEP, 1);
    CHECK(time_to(TG_HANG_OVERDUE, TG_SIGN_NONE, 600) > 150);
    tg_hang_progress(&hang, TG_PHASE_DATA, 0);
    CHECK(tg_hang_limit(&hang) == 45);
}

static void test_a_compile_does_not_teach_a_slow_pace(void) {
    begin(0);
    CHECK(time_to(TG_HANG_OVERDUE, TG_SIGN_HOLD, 900) < 0);
    tg_hang_progress(&hang, TG_PHASE_STEP, 1);
    CHECK(tg_hang_limit(&hang) == 45);
}

static void test_first_steps_get_ten_minutes(void) {
    hang = (tg_hang){0};
    tg_hang_start(&hang, 1, now);
    tg_hang_progress(&hang, TG_PHASE_STEP, 1);
    CHECK(time_to(TG_HANG_OVERDUE, TG_SIGN_NONE, 590) < 0);
}

static void test_no_verdict_comes_before_a_survey_unless_surveys_are_wedged(void) {
    begin(2);
    int ticks = 0;
    while (tg_hang_tick(&hang, now += 0.1) != TG_HANG_OVERDUE)
        CHECK(++ticks < 1000);
    CHECK(ticks > 300);
}

static tg_sign read_two(tg_phase phase, tg_observation trainer, tg_observation other) {
    return tg_signs_read((tg_observation[]){trainer, other}, 2, phase, 0).sign;
}

static tg_sign read_one(tg_phase phase, tg_observation trainer) {
    return tg_signs_read(&trainer, 1, phase, 0).sign;
}

static void test_spins_and_gpu_waits_are_no_sign_of_health_but_work_is(void) {
    tg_observation trainer = {.thread.wait = TG_WAIT_RUNNING, .busy = TG_BUSY_SPINNING};
    CHECK(read_one(TG_PHASE_BETWEEN, trainer) == TG_SIGN_NONE);
    trainer.busy = TG_BUSY_GPU_WAIT;
    CHECK(read_one(TG_PHASE_BETWEEN, trainer) == TG_SIGN_NONE);
    trainer.busy = TG_BUSY_COMPUTING;
    CHECK(read_one(TG_PHASE_BETWEEN, trainer) == TG_SIGN_HOLD);
    CHECK(read_one(TG_PHASE_STEP, trainer) == TG_SIGN_DOUBT);
}

static void test_a_stopped_process_is_hung_unless_a_debugger_stopped_it(void) {
    tg_observation trainer = {.thread.wait = TG_WAIT_STOPPED, .stopped = true, .compiling = true};
    CHECK(read_one(TG_PHASE_STEP, trainer) == TG_SIGN_NONE);
    trainer.traced = true;
    CHECK(read_one(TG_PHASE_STEP, trainer) == TG_SIGN_HOLD);
}

static void test_a_sleeping_logger_does_not_hide_a_deadlock(void) {
    tg_observation trainer = {.thread.wait = TG_WAIT_LOCK};
    tg_observation logger = {.part = TG_PART_CHILD, .thread = {TG_WAIT_SLEEP, 30, 0}, .io_advanced = true};
    CHECK(read_two(TG_PHASE_BETWEEN, trainer, logger) == TG_SIGN_NONE);
    trainer.thread.wait = TG_WAIT_CHILD;
    CHECK(read_two(TG_PHASE_BETWEEN, trainer, logger) >= TG_SIGN_HOLD);
}

static void test_a_worker_counts_only_while_the_trainer_waits_for_data(void) {
    tg_observation trainer = {.thread = {TG_WAIT_PIPE, 5, 0}};
    tg_observation worker = {.part = TG_PART_WORKER, .io_advanced = true};
    CHECK(read_two(TG_PHASE_STEP, (tg_observation){.thread.wait = TG_WAIT_LOCK}, worker) == TG_SIGN_NONE);
    CHECK(read_two(TG_PHASE_DATA, trainer, worker) == TG_SIGN_ADVANCE);
    worker = (tg_observation){.part = TG_PART_WORKER, .thread = {TG_WAIT_SLEEP, 3600, 0}};
    CHECK(read_two(TG_PHASE_DATA, trainer, worker) == TG_SIGN_NONE);
}

int main(void) {
    RUN(test_steady_job_is_warned_then_overdue_within_50_seconds);
    RUN(test_hold_and_advance_defer_for_ever);
    RUN(test_doubt_waits_far_longer_but_not_for_ever);
    RUN(test_time_in_which_we_did_not_run_does_not_count);
    RUN(test_each_phase_learns_its_own_pace);
    RUN(test_a_compile_does_not_teach_a_slow_pace);
    RUN(test_first_steps_get_ten_minutes);
    RUN(test_no_verdict_comes_before_a_survey_unless_surveys_are_wedged);
    RUN(test_spins_and_gpu_waits_are_no_sign_of_health_but_work_is);
    RUN(test_a_stopped_process_is_hung_unless_a_debugger_stopped_it);
    RUN(test_a_sleeping_logger_does_not_hide_a_deadlock);
    RUN(test_a_worker_counts_only_while_the_trainer_waits_for_data);
    return 0;
}
