#include <math.h>

#include "check.h"
#include "report/account.h"

static tg_history history;

/* It takes 10 s to start, makes a step a second, and is followed 5 s after its end. */
static tg_attempt *add(int64_t from, int64_t saved, int64_t last, tg_ended ended, double silence) {
    double start = history.attempt_count ? history.updated + 5 : (history.started = 1000);
    tg_attempt *attempt = tg_history_add_attempt(&history);
    CHECK(attempt);
    attempt->started = start;
    attempt->automatic = attempt->number > 1;
    attempt->route = from ? TG_ROUTE_ADAPTER : TG_ROUTE_FROM_ZERO;
    attempt->resume = from ? TG_RESUME_EXACT : TG_RESUME_UNCONFIRMED;
    attempt->from_step = from ? from : TG_NO_STEP;
    attempt->saved_step = saved ? saved : TG_NO_STEP;
    attempt->from_serial = from;
    attempt->saved_serial = saved;
    attempt->first_step_time = start + 10;
    attempt->saved_time = start + 10 + (double)(saved - from);
    attempt->lost_seconds = (double)(last - saved);
    attempt->outcome =
        (tg_outcome){.ended = ended, .last_step = last, .silent_seconds = silence, .exit.words = "exit"};
    attempt->outcome.seconds = 10 + (double)(last - from) + silence;
    history.updated = start + attempt->outcome.seconds;
    return attempt;
}

/* And starts afresh. Every second must be in the account once. */
static tg_account reckon(void) {
    tg_attempt_span spans[8];
    history.state = TG_RUN_FINISHED;
    tg_account account = tg_account_reckon(&history, 0, spans);
    double total = 0;
    for (int kind = 0; kind < TG_SPENT_COUNT; kind++)
        total += account.spent[kind];
    CHECK(fabs(total - (history.updated - history.started)) < 1e-6);
    tg_history_free(&history);
    return account;
}

static void test_work_that_two_resumes_carry_over_is_saved_once(void) {
    add(0, 100, 130, TG_ENDED_CRASH, 0);
    add(100, 200, 220, TG_ENDED_HANG, 60);
    add(200, 300, 300, TG_ENDED_FINISHED, 0);
    tg_account account = reckon();
    CHECK(account.saved == 200 && account.spent[TG_SPENT_WORKING] == 300);
    CHECK(account.spent[TG_SPENT_LOST_WORK] == 50 && account.spent[TG_SPENT_HUNG] == 60);
    CHECK(account.spent[TG_SPENT_RESTARTING] == 30 && account.lost == 140 && !account.unsure);
}

static void test_a_resume_that_was_not_confirmed_saves_nothing(void) {
    add(0, 100, 130, TG_ENDED_CRASH, 0);
    add(100, 300, 300, TG_ENDED_FINISHED, 0)->resume = TG_RESUME_UNCONFIRMED;
    CHECK(reckon().saved == 0);

    add(0, 100, 130, TG_ENDED_CRASH, 0);
    add(100, 150, 160, TG_ENDED_CRASH, 0)->resume = TG_RESUME_UNCONFIRMED;
    add(150, 300, 300, TG_ENDED_FINISHED, 0);
    CHECK(reckon().saved == 50);

    add(0, 100, 130, TG_ENDED_CRASH, 0);
    add(100, 100, 100, TG_ENDED_CRASH, 0)->resume = TG_RESUME_UNCONFIRMED;
    add(100, 300, 300, TG_ENDED_FINISHED, 0);
    CHECK(reckon().saved == 100);
}

static void test_going_back_is_no_saving_where_steps_are_not_seen_either(void) {
    add(0, 100, 100, TG_ENDED_CRASH, 0);
    add(100, 200, 200, TG_ENDED_CRASH, 0);
    add(100, 300, 300, TG_ENDED_FINISHED, 0);
    for (tg_attempt *each = history.attempts; each < history.attempts + history.attempt_count; each++)
        each->from_step = each->saved_step = each->outcome.last_step = TG_NO_STEP;
    tg_account account = reckon();
    CHECK(account.saved == 100 && account.spent[TG_SPENT_LOST_WORK] == 100);
}

static void test_going_back_loses_the_work_of_earlier_attempts_too(void) {
    add(0, 100, 100, TG_ENDED_CRASH, 0);
    add(100, 200, 200, TG_ENDED_CRASH, 0);
    add(40, 300, 300, TG_ENDED_FINISHED, 0);
    tg_account account = reckon();
    CHECK(account.saved == 40 && account.spent[TG_SPENT_LOST_WORK] == 160);

    add(0, 100, 100, TG_ENDED_CRASH, 0);
    add(100, 200, 200, TG_ENDED_CRASH, 0);
    add(0, 300, 300, TG_ENDED_FINISHED, 0);
    account = reckon();
    CHECK(account.saved == 0 && account.spent[TG_SPENT_LOST_WORK] == 200);
}

static void test_a_night_without_power_is_no_restart_and_its_loss_is_unsure(void) {
    tg_attempt *first = add(0, 100, 130, TG_ENDED_INTERRUPTED, 0);
    first->outcome.exit.words[0] = '\0';
    first->lost_seconds = 0;
    history.updated += 30000;
    add(100, 300, 300, TG_ENDED_FINISHED, 0)->automatic = false;
    tg_account account = reckon();
    CHECK(account.spent[TG_SPENT_STOPPED] == 30005 && account.lost == 40 && account.unsure == 1);
}

static void test_a_restart_with_no_checkpoint_in_sight_is_neither_loss_nor_saving(void) {
    add(0, 0, 130, TG_ENDED_CRASH, 0);
    add(0, 0, 300, TG_ENDED_FINISHED, 0)->route = TG_ROUTE_ARGUMENTS;
    tg_account account = reckon();
    CHECK(account.saved == 0 && account.spent[TG_SPENT_LOST_WORK] == 0 && account.unsure == 1);
}

int main(void) {
    RUN(test_work_that_two_resumes_carry_over_is_saved_once);
    RUN(test_a_resume_that_was_not_confirmed_saves_nothing);
    RUN(test_going_back_is_no_saving_where_steps_are_not_seen_either);
    RUN(test_going_back_loses_the_work_of_earlier_attempts_too);
    RUN(test_a_night_without_power_is_no_restart_and_its_loss_is_unsure);
    RUN(test_a_restart_with_no_checkpoint_in_sight_is_neither_loss_nor_saving);
    return 0;
}
