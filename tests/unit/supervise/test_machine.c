#include "check.h"
#include "supervise/machine.h"

static tg_machine machine;

static tg_action feed(tg_input_kind kind, double now) {
    return tg_machine_feed(&machine, &(tg_input){.kind = kind, .steps = kind == TG_INPUT_PROGRESS}, now);
}

static tg_action send(tg_signal signal, double now) {
    return tg_machine_feed(&machine, &(tg_input){.kind = TG_INPUT_SIGNAL, .signal = signal, .shared = true},
                           now);
}

static tg_ended end(tg_exit_kind kind, int code, double now) {
    tg_machine_feed(&machine, &(tg_input){.kind = TG_INPUT_FIRST_ENDED, .exit = {.kind = kind, .code = code}},
                    now);
    feed(TG_INPUT_TREE_EMPTY, now);
    CHECK(machine.state == TG_STATE_DONE);
    return tg_machine_ended(&machine);
}

static void test_a_job_that_works_on_after_a_stop_signal_is_not_killed(void) {
    machine = (tg_machine){.grace = 60};
    CHECK(send(TG_SIGNAL_TERMINATE, 0) == TG_ACTION_PASS_SIGNAL);
    for (int now = 50; now <= 5000; now += 50) {
        feed(TG_INPUT_ACTIVITY, now);
        CHECK(feed(TG_INPUT_TICK, now + 49) == TG_ACTION_NONE);
    }
    CHECK(feed(TG_INPUT_TICK, 5061) == TG_ACTION_KILL_OVERDUE);
    CHECK(end(TG_EXIT_KILLED, 137, 5061) == TG_ENDED_INTERRUPTED);
}

static void test_a_ctrl_c_that_a_debugger_took_is_forgotten(void) {
    machine = (tg_machine){.grace = 60};
    for (int now = 0; now < 100; now += 10) {
        CHECK(send(TG_SIGNAL_INTERRUPT, now) == TG_ACTION_PASS_SIGNAL);
        feed(TG_INPUT_PROMPT, now + 2);
    }
    CHECK(end(TG_EXIT_FAULT, 139, 1000) == TG_ENDED_CRASH && !machine.stop_asked);
}

static void test_leaving_at_once_after_a_warning_is_an_interruption(void) {
    for (int steps_after = 1; steps_after <= 10; steps_after += 9) {
        machine = (tg_machine){.grace = 60};
        feed(TG_INPUT_PROGRESS, 0);
        send(TG_SIGNAL_USER1, 1);
        for (int step = 0; step < steps_after; step++)
            feed(TG_INPUT_PROGRESS, 2);
        CHECK(end(TG_EXIT_CODE, 0, 3) == (steps_after == 1 ? TG_ENDED_INTERRUPTED : TG_ENDED_FINISHED));
    }
}

static void test_whatever_happens_an_ended_job_is_done_in_bounded_time(void) {
    uint64_t seed = 7;
    for (int trial = 0; trial < 5000; trial++) {
        machine = (tg_machine){.grace = 60};
        for (int now = 0; now < 8; now++) {
            tg_input input = {.kind = (tg_input_kind)check_random(&seed, TG_INPUT_FIRST_ENDED),
                              .signal = (tg_signal)check_random(&seed, TG_SIGNAL_COUNT),
                              .shared = check_random(&seed, 2)};
            tg_machine_feed(&machine, &input, now);
        }
        tg_exit exit = {.kind = (tg_exit_kind)check_random(&seed, 4), .code = 1};
        tg_machine_feed(&machine, &(tg_input){.kind = TG_INPUT_FIRST_ENDED, .exit = exit}, 8);
        for (int now = 9; machine.state != TG_STATE_DONE; now++) {
            CHECK(now < 200);
            feed(TG_INPUT_TICK, now);
        }
        CHECK(!machine.stop_asked || tg_machine_ended(&machine) != TG_ENDED_CRASH);
    }
}

int main(void) {
    RUN(test_a_job_that_works_on_after_a_stop_signal_is_not_killed);
    RUN(test_a_ctrl_c_that_a_debugger_took_is_forgotten);
    RUN(test_leaving_at_once_after_a_warning_is_an_interruption);
    RUN(test_whatever_happens_an_ended_job_is_done_in_bounded_time);
    return 0;
}
