#include <math.h>

#include "check.h"
#include "watch/hang.h"

static tg_hang hang;
static double now;
static bool proved; /* by every look */

static void begin(double hang_after) {
    proved = false;
    hang = (tg_hang){.hang_after = hang_after};
    tg_hang_start(&hang, 1, now);
    tg_hang_progress(&hang, TG_PHASE_STEP, 100);
}

/* The seconds until `wanted`, with every look giving `sign`; -1 if that takes longer than `seconds`. */
static double time_to(tg_hang_verdict wanted, tg_sign sign, int seconds) {
    for (int tick = 1; tick <= 10 * seconds; tick++) {
        if (tg_hang_tick(&hang, now += 0.1) == wanted)
            return tick / 10.0;
        if (tg_hang_wants_look(&hang))
            tg_hang_looked(&hang, sign, proved);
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

static void test_no_verdict_comes_before_a_look_unless_looks_are_wedged(void) {
    begin(2);
    int ticks = 0;
    while (tg_hang_tick(&hang, now += 0.1) != TG_HANG_OVERDUE)
        CHECK(++ticks < 1000);
    CHECK(ticks > 300);
}

static void test_a_proved_hang_is_overdue_within_50_seconds_in_every_phase_and_attempt(void) {
    for (tg_phase phase = 0; phase < TG_PHASE_COUNT; phase++) {
        hang = (tg_hang){0};
        hang.usual_quiet[phase] = 100;
        proved = true;
        for (int patience = 1; patience <= 4; patience *= 2) {
            tg_hang_start(&hang, patience, now);
            tg_hang_progress(&hang, phase, 0);
            CHECK(time_to(TG_HANG_WARN, TG_SIGN_NONE, 40) > 20 && tg_hang_is_proved(&hang));
            CHECK(tg_hang_deadline(&hang) == 45);
            CHECK(time_to(TG_HANG_OVERDUE, TG_SIGN_NONE, 100) > 0 && hang.silence < 50);
        }
    }
}

static void test_a_proof_shortens_neither_the_users_limit_nor_one_that_it_only_touched(void) {
    begin(300);
    proved = true;
    CHECK(time_to(TG_HANG_OVERDUE, TG_SIGN_NONE, 400) > 299);
    begin(0);
    tg_hang_progress(&hang, TG_PHASE_SAVE, 0);
    CHECK(time_to(TG_HANG_OVERDUE, TG_SIGN_NONE, 100) < 0);
    proved = true;
    CHECK(time_to(TG_HANG_OVERDUE, TG_SIGN_NONE, 20) < 0);
    proved = false;
    CHECK(time_to(TG_HANG_OVERDUE, TG_SIGN_NONE, 400) > 0 && fabs(hang.silence - 300) < 1);
}

static void test_a_job_that_came_back_from_a_proof_gets_longer(void) {
    begin(0);
    proved = true;
    CHECK(time_to(TG_HANG_OVERDUE, TG_SIGN_NONE, 40) < 0);
    tg_hang_progress(&hang, TG_PHASE_STEP, 1);
    CHECK(time_to(TG_HANG_OVERDUE, TG_SIGN_NONE, 600) > 120);
}

static void test_the_deadline_that_is_announced_is_the_one_that_applies(void) {
    for (int given = 0; given <= 300; given += 100) {
        for (tg_hang_verdict notice = TG_HANG_EXPLAIN; notice <= TG_HANG_WARN; notice++) {
            begin(given);
            CHECK(time_to(notice, TG_SIGN_DOUBT, 3600) > 0);
            double deadline = tg_hang_deadline(&hang);
            CHECK(time_to(TG_HANG_OVERDUE, TG_SIGN_DOUBT, 3600) > 0 && fabs(hang.silence - deadline) < 1);
        }
    }
    begin(0);
    CHECK(time_to(TG_HANG_EXPLAIN, TG_SIGN_HOLD, 60) > 0 && isinf(tg_hang_deadline(&hang)));
    CHECK(time_to(TG_HANG_EXPLAIN, TG_SIGN_HOLD, 86400) < 0);
}

int main(void) {
    RUN(test_steady_job_is_warned_then_overdue_within_50_seconds);
    RUN(test_hold_and_advance_defer_for_ever);
    RUN(test_doubt_waits_far_longer_but_not_for_ever);
    RUN(test_time_in_which_we_did_not_run_does_not_count);
    RUN(test_each_phase_learns_its_own_pace);
    RUN(test_a_compile_does_not_teach_a_slow_pace);
    RUN(test_first_steps_get_ten_minutes);
    RUN(test_no_verdict_comes_before_a_look_unless_looks_are_wedged);
    RUN(test_a_proved_hang_is_overdue_within_50_seconds_in_every_phase_and_attempt);
    RUN(test_a_proof_shortens_neither_the_users_limit_nor_one_that_it_only_touched);
    RUN(test_a_job_that_came_back_from_a_proof_gets_longer);
    RUN(test_the_deadline_that_is_announced_is_the_one_that_applies);
    return 0;
}
