/* What a restart says that it has lost. */
#include <string.h>

#include "check.h"
#include "report/run.h"

/* The first attempt saved step 1,500 and got to 1,600. The second failed to resume, and the third starts. */
static const char *third_start(int64_t from_step, bool second_went_back) {
    static tg_history history;
    static tg_attempt attempts[3];
    static char words[1000];
    attempts[0] = (tg_attempt){.number = 1,
                               .saved_step = 1500,
                               .lost_seconds = 5,
                               .outcome = {.last_step = 1600, .exit.words = "exit code 1"}};
    attempts[1] = (tg_attempt){.number = 2, .resume = TG_RESUME_FAILED, .went_back = second_went_back};
    attempts[2] =
        (tg_attempt){.number = 3, .from_serial = 1, .from_step = from_step, .checkpoint = "last.pt"};
    history.attempts = attempts;
    history.attempt_count = 3;
    tg_text text = TG_TEXT(words);
    tg_report_record(&text, &history, TG_RECORD_ATTEMPT, "run");
    return strstr(words, "last.pt");
}

static void test_the_time_is_given_only_for_the_resume_point_that_it_was_reckoned_from(void) {
    CHECK_TEXT(third_start(1500, false), "last.pt; 100 steps and 5.0 s of work lost\n");
    CHECK_TEXT(third_start(599, false), "last.pt; 1,001 steps of work lost\n");
}

static void test_what_the_user_gave_up_with_a_jump_is_not_counted_as_lost(void) {
    CHECK_TEXT(third_start(599, true), "last.pt, before the loss jumped\n");
}

int main(void) {
    RUN(test_the_time_is_given_only_for_the_resume_point_that_it_was_reckoned_from);
    RUN(test_what_the_user_gave_up_with_a_jump_is_not_counted_as_lost);
    return 0;
}
