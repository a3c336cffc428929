#include "check.h"
#include "loop/lifecycle.h"

static tg_lifecycle life;

static tg_action feed(tg_input input, double now) {
    return tg_lifecycle_feed(&life, &input, now);
}

static tg_action send(tg_signal signal, double now) {
    return feed((tg_input){.kind = TG_INPUT_SIGNAL, .signal = signal, .shared = true}, now);
}

static tg_action end_first(tg_exit_kind kind, int code, double now) {
    return feed((tg_input){.kind = TG_INPUT_FIRST_ENDED, .exit = {.kind = kind, .code = code}}, now);
}

static void test_a_job_that_works_on_after_a_stop_signal_is_not_killed(void) {
    life = (tg_lifecycle){.grace = 60};
    CHECK(send(TG_SIGNAL_TERMINATE, 0) == TG_ACTION_PASS_SIGNAL);
    for (int now = 50; now <= 5000; now += 50) {
        feed(TG_INPUT(ACTIVITY), now);
        CHECK(feed(TG_INPUT(TICK), now + 49) == TG_ACTION_NONE);
    }
    CHECK(feed(TG_INPUT(TICK), 5061) == TG_ACTION_KILL_OVERDUE && life.stop.is_in_time);
}

static void test_a_ctrl_c_that_a_debugger_took_is_forgotten(void) {
    life = (tg_lifecycle){.grace = 60};
    for (int now = 0; now < 100; now += 10) {
        CHECK(send(TG_SIGNAL_INTERRUPT, now) == TG_ACTION_PASS_SIGNAL);
        feed(TG_INPUT(PROMPT), now + 2);
    }
    CHECK(tg_lifecycle_is_running(&life) && !life.stop.is_asked && !life.stop.is_in_time);
}

static void test_a_held_signal_counts_as_a_stop_but_reaches_the_job_only_when_released(void) {
    life = (tg_lifecycle){.grace = 60};
    tg_input signal = {.kind = TG_INPUT_SIGNAL, .signal = TG_SIGNAL_TERMINATE, .hold = TG_HOLD_FOR_SNAPSHOT};
    CHECK(feed(signal, 0) == TG_ACTION_NONE && life.stop.is_asked && life.held[TG_SIGNAL_TERMINATE].why);
    CHECK(feed((tg_input){.kind = TG_INPUT_RELEASE, .signal = TG_SIGNAL_TERMINATE}, 1) ==
          TG_ACTION_PASS_SIGNAL);
    CHECK(!life.held[TG_SIGNAL_TERMINATE].why);
}

static void test_the_first_reason_for_a_kill_stands(void) {
    life = (tg_lifecycle){.grace = 60};
    CHECK(feed(TG_INPUT_KILL_AS(HUNG), 0) == TG_ACTION_KILL);
    CHECK(feed(TG_INPUT_KILL_AS(OTHER_NODE), 1) == TG_ACTION_NONE && life.killed_for == TG_KILL_HUNG);
}

static void test_a_trainer_in_the_background_is_left_to_train_after_its_script_has_ended(void) {
    life = (tg_lifecycle){.grace = 60};
    end_first(TG_EXIT_CODE, 0, 0);
    for (int now = 0; now < 500; now += 50) {
        feed((tg_input){.kind = TG_INPUT_PROGRESS, .steps = 1}, now);
        CHECK(feed(TG_INPUT(TICK), now + 49) == TG_ACTION_NONE);
    }
    CHECK(feed(TG_INPUT(TICK), 600) == TG_ACTION_CLEAR);
}

static void test_whatever_happens_an_ended_job_is_done_in_bounded_time(void) {
    uint64_t seed = 7;
    for (int trial = 0; trial < 5000; trial++) {
        life = (tg_lifecycle){.grace = 60};
        for (int now = 0; now < 8; now++)
            feed((tg_input){.kind = (tg_input_kind)check_random(&seed, TG_INPUT_FIRST_ENDED),
                            .signal = (tg_signal)check_random(&seed, TG_SIGNAL_COUNT),
                            .reason = (tg_kill_reason)check_random(&seed, TG_KILL_OTHER_NODE + 1),
                            .shared = check_random(&seed, 2)},
                 now);
        end_first((tg_exit_kind)check_random(&seed, 4), 1, 8);
        for (int now = 9; life.state != TG_STATE_DONE; now++) {
            CHECK(now < 200);
            feed(TG_INPUT(TICK), now);
        }
        CHECK(life.stop.is_asked == life.stop.is_in_time);
    }
}

int main(void) {
    RUN(test_a_job_that_works_on_after_a_stop_signal_is_not_killed);
    RUN(test_a_ctrl_c_that_a_debugger_took_is_forgotten);
    RUN(test_a_held_signal_counts_as_a_stop_but_reaches_the_job_only_when_released);
    RUN(test_the_first_reason_for_a_kill_stands);
    RUN(test_a_trainer_in_the_background_is_left_to_train_after_its_script_has_ended);
    RUN(test_whatever_happens_an_ended_job_is_done_in_bounded_time);
    return 0;
}
