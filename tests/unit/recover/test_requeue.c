#include "check.h"

#include "base/text.h"
#include "recover/requeue.h"

static const tg_slurm_answer running = {
    .answered = true, .running = true, .is_batch = true, .may_requeue = true, .end = 1300};
static const tg_warning warned = {.cause = TG_REQUEUE_TIME_LIMIT, .time = 1000, .end = 1300}, unwarned = {0};
static tg_history history;
static tg_resume_point newest;
static tg_requeue_decision decision;

static void start_over(void) {
    tg_history_free(&history);
    memset(&history, 0, sizeof history);
    CHECK(tg_history_add_attempt(&history));
    TG_FORMAT(history.slurm.job, "4210");
    newest = (tg_resume_point){.exists = true, .attempt = 1, .serial = 1, .step = 50, .label = "loop"};
}

static tg_requeue_choice decide(const tg_warning *warning, tg_slurm_answer answer) {
    tg_requeue_decide(&history, &newest, warning, &answer, &decision);
    return decision.choice;
}

static void add_requeue(const char *job, int64_t step, int64_t serial) {
    tg_requeue requeue = {.saved_step = step, .saved_serial = serial};
    TG_FORMAT(requeue.job, "%s", job);
    tg_slurm_add_requeue(&history.slurm, &requeue);
}

static void test_a_signal_is_a_warning_only_in_the_last_hour_or_in_a_preemption(void) {
    tg_slurm_answer answer = running;
    CHECK(tg_requeue_read_signal(&answer, 1000).cause == TG_REQUEUE_TIME_LIMIT);
    CHECK(tg_requeue_read_signal(&answer, 1400).end > 1400);
    answer.end = 1000 + 3660;
    CHECK(tg_requeue_read_signal(&answer, 1000).cause == TG_REQUEUE_TIME_LIMIT);
    CHECK(!tg_requeue_read_signal(&answer, 999).cause);
    answer.preempted = true;
    CHECK(tg_requeue_read_signal(&answer, 999).cause == TG_REQUEUE_PREEMPTION);
    answer.preempted = false;
    answer.end = 0;
    CHECK(!tg_requeue_read_signal(&answer, 1000).cause);
}

static void test_only_a_running_batch_job_that_allows_it_is_warned_or_requeued(void) {
    start_over();
    for (int bits = 0; bits < 8; bits++) {
        tg_slurm_answer answer = running;
        answer.running = bits & 1;
        answer.is_batch = bits & 2;
        answer.may_requeue = bits & 4;
        tg_warning warning = tg_requeue_read_signal(&answer, 1000);
        CHECK(decide(&warning, answer) == (bits == 7 ? TG_REQUEUE_IF_RUNNING : TG_REQUEUE_NO));
    }
}

static void test_scancel_after_the_warning_wins(void) {
    start_over();
    tg_slurm_answer answer = running;
    answer.running = false;
    CHECK(decide(&warned, answer) == TG_REQUEUE_NO);
    CHECK_TEXT(decision.reason, "it was cancelled");
}

static void test_a_job_that_ran_out_of_time_is_requeued_only_if_it_was_warned(void) {
    start_over();
    tg_slurm_answer answer = running;
    answer.running = false;
    answer.timed_out = true;
    CHECK(decide(&warned, answer) == TG_REQUEUE_TIMED_OUT);
    CHECK(decide(&unwarned, answer) == TG_REQUEUE_NO);
    CHECK_CONTAINS(decision.reason, "--signal");
}

static void test_another_partys_requeue_is_not_repeated(void) {
    start_over();
    tg_slurm_answer answer = running;
    answer.restarts = 1;
    CHECK(decide(&warned, answer) == TG_REQUEUE_ALREADY);
    history.slurm.restarts = 1;
    CHECK(decide(&warned, answer) == TG_REQUEUE_IF_RUNNING);
}

static void test_with_no_answer_only_a_confirmed_warning_is_acted_on(void) {
    start_over();
    CHECK(decide(&warned, (tg_slurm_answer){0}) == TG_REQUEUE_IF_RUNNING);
    CHECK(decide(&unwarned, (tg_slurm_answer){0}) == TG_REQUEUE_NO);
    CHECK_CONTAINS(decision.reason, "did not answer");
}

static void test_a_run_that_could_not_go_on_is_not_requeued(void) {
    start_over();
    newest.label[0] = '\0';
    CHECK(decide(&warned, running) == TG_REQUEUE_NO);
    CHECK_CONTAINS(decision.reason, "--resume-with");
    newest.exists = false;
    history.attempts[0].outcome.seconds = 3600;
    CHECK(decide(&warned, running) == TG_REQUEUE_NO);
    CHECK_CONTAINS(decision.reason, "we know of no checkpoint");
}

static void test_requeues_without_a_higher_resume_point_are_bounded(void) {
    start_over();
    for (int i = 0; i < 3; i++) {
        CHECK(decide(&warned, running) == TG_REQUEUE_IF_RUNNING);
        add_requeue("4210", 50, ++newest.serial);
    }
    CHECK(decide(&warned, running) == TG_REQUEUE_NO);
    TG_FORMAT(history.slurm.job, "4211"); /* the user has submitted it again */
    CHECK(decide(&warned, running) == TG_REQUEUE_IF_RUNNING);
    TG_FORMAT(history.slurm.job, "4210");
    newest.step++;
    CHECK(decide(&warned, running) == TG_REQUEUE_IF_RUNNING);
}

static void test_requeues_that_gain_are_not_bounded_even_where_no_steps_are_seen(void) {
    start_over();
    newest.step = TG_NO_STEP;
    for (int i = 0; i < 3 * TG_SLURM_REQUEUES; i++) {
        CHECK(decide(&warned, running) == TG_REQUEUE_IF_RUNNING);
        add_requeue("4210", TG_NO_STEP, newest.serial++);
    }
    CHECK(history.slurm.requeues[TG_SLURM_REQUEUES - 1].saved_serial == newest.serial - 1);
}

static void test_a_warned_job_has_most_of_the_time_unless_it_has_saved_and_gone_on(void) {
    start_over();
    CHECK(tg_requeue_urge(&warned, &newest, 99, 1254) == TG_URGE_NONE);
    CHECK(tg_requeue_urge(&warned, &newest, 99, 1255) == TG_URGE_TERMINATE);
    CHECK(tg_requeue_urge(&warned, &newest, 99, 1285) == TG_URGE_KILL);
    newest.time = 1001;
    CHECK(tg_requeue_urge(&warned, &newest, 52, 1002) == TG_URGE_NONE);
    CHECK(tg_requeue_urge(&warned, &newest, 53, 1002) == TG_URGE_TERMINATE);
    newest.snapshot = true; /* ours, so its handler may be waiting for the end of the epoch */
    CHECK(tg_requeue_urge(&warned, &newest, 53, 1002) == TG_URGE_NONE);
}

int main(void) {
    RUN(test_a_signal_is_a_warning_only_in_the_last_hour_or_in_a_preemption);
    RUN(test_only_a_running_batch_job_that_allows_it_is_warned_or_requeued);
    RUN(test_scancel_after_the_warning_wins);
    RUN(test_a_job_that_ran_out_of_time_is_requeued_only_if_it_was_warned);
    RUN(test_another_partys_requeue_is_not_repeated);
    RUN(test_with_no_answer_only_a_confirmed_warning_is_acted_on);
    RUN(test_a_run_that_could_not_go_on_is_not_requeued);
    RUN(test_requeues_without_a_higher_resume_point_are_bounded);
    RUN(test_requeues_that_gain_are_not_bounded_even_where_no_steps_are_seen);
    RUN(test_a_warned_job_has_most_of_the_time_unless_it_has_saved_and_gone_on);
    tg_history_free(&history);
}
