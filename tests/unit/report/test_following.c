#include <math.h>

#include "base/words.h"
#include "check.h"
#include "report/events.h"
#include "report/pace.h"

static tg_history history;
static tg_events events;

static void start_run(tg_events_mode mode) {
    tg_history_free(&history);
    memset(&history, 0, sizeof history);
    CHECK(tg_words_add(&history.settings.command, "train"));
    TG_FORMAT(history.settings.working_folder, "/home/me/birds");
    events = (tg_events){.mode = mode, .folder = "run", .host = "desk"};
}

static void fail(const char *evidence) {
    tg_attempt *attempt = tg_history_add_attempt(&history);
    CHECK(attempt);
    attempt->outcome.ended = TG_ENDED_CRASH;
    attempt->outcome.last_step = 4210;
    attempt->has_verdict = true;
    attempt->verdict =
        (tg_verdict){.cause = TG_CAUSE_RESOURCE_HOST_MEMORY, .confidence = TG_LIKELY, .evidence_count = 1};
    TG_FORMAT(attempt->verdict.evidence[0].text, "%s", evidence);
}

/* One field of the event, or with NULL all of it; empty when there is no event. */
static const char *make(tg_record_kind kind, double now, const char *field) {
    static char result[8192];
    json_t *event = tg_events_make(&events, &history, kind, now);
    memset(result, 0, sizeof result);
    if (event && field)
        TG_FORMAT(result, "%s", json_string_value(json_object_get(event, field)));
    else if (event)
        json_dumpb(event, result, sizeof result - 1, 0);
    json_decref(event);
    return result;
}

static void test_a_failure_is_told_in_one_line_with_its_cause(void) {
    start_run(TG_EVENTS_ALL);
    fail("MemoryError");
    CHECK_TEXT(make(TG_RECORD_OUTCOME, 1, "message"),
               "attempt 1 failed at step 4,210; cause: host memory ran out (likely); because: MemoryError");
    CHECK_TEXT(make(TG_RECORD_OUTCOME, 1, "title"), "birds on desk");
}

static void test_a_jobs_words_are_no_markup_and_carry_no_secret(void) {
    start_run(TG_EVENTS_ALL);
    fail("<!channel> & \033[2J\033]0;x\a password=hunter2 https://me:hunter2@host/");
    CHECK_CONTAINS(make(TG_RECORD_OUTCOME, 1, "text"), "&lt;!channel&gt; &amp; ");
    CHECK_CONTAINS(make(TG_RECORD_OUTCOME, 1, "message"), "<!channel> & ");
    const char *whole = make(TG_RECORD_OUTCOME, 1, NULL);
    CHECK(!strstr(whole, "hunter2") && !strstr(whole, "\\u00"));
}

static void test_a_crash_loop_sends_three_failures_then_one_an_hour_and_always_its_end(void) {
    start_run(TG_EVENTS_FEW);
    int sent = 0;
    for (int minute = 0; minute < 60; minute++) {
        fail("again");
        sent += make(TG_RECORD_OUTCOME, 60.0 * minute, "event")[0] != '\0';
    }
    CHECK(sent == 3);
    CHECK_CONTAINS(make(TG_RECORD_OUTCOME, 3601, "message"), "(57 earlier events not sent)");
    CHECK_TEXT(make(TG_RECORD_OUTCOME, 3602, "event"), "");
    history.topic = TG_TOPIC_HANG;
    CHECK_TEXT(make(TG_RECORD_NOTICE, 3602, "event"), "hang-warning");
    history.state = TG_RUN_FAILED;
    CHECK_TEXT(make(TG_RECORD_END, 3602, "event"), "give-up");
}

static void test_only_the_end_is_sent_if_that_is_asked(void) {
    start_run(TG_EVENTS_END);
    fail("once");
    CHECK_TEXT(make(TG_RECORD_ATTEMPT, 1, "event"), "");
    CHECK_TEXT(make(TG_RECORD_OUTCOME, 1, "event"), "");
    history.state = TG_RUN_INTERRUPTED;
    CHECK_TEXT(make(TG_RECORD_END, 1, "event"), "interrupt");
}

static void test_a_remedy_that_is_tried_is_an_event_and_a_preset_is_not(void) {
    start_run(TG_EVENTS_ALL);
    fail("MemoryError");
    tg_remedy_trial *trial = tg_history_add_trial(&history, "fewer-workers", "2");
    history.changed_trial = trial->number;
    CHECK_TEXT(make(TG_RECORD_REMEDY, 1, "event"), "");
    trial->state = TG_TRIAL_TRYING;
    trial->against = 1;
    CHECK(tg_text_starts_with(make(TG_RECORD_REMEDY, 1, "message"), "remedy fewer-workers"));
    CHECK_CONTAINS(make(TG_RECORD_REMEDY, 1, NULL), "\"remedy\": {\"name\": \"fewer-workers\"");
}

static void test_the_pace_is_recent_and_starts_anew_with_each_attempt(void) {
    tg_pace pace = {0};
    for (int second = 0; second <= 200; second++)
        tg_pace_note(&pace, 1, second <= 100 ? second : 100 + 10 * (second - 100), second);
    CHECK(fabs(tg_pace_steps_per_second(&pace) - 10) < 1e-9);
    tg_pace_note(&pace, 2, 5000, 201);
    CHECK(tg_pace_steps_per_second(&pace) == 0);
    for (int second = 202; second < 600; second++)
        tg_pace_note(&pace, 2, 5000 + (second - 110) / 100, second);
    CHECK(fabs(tg_pace_steps_per_second(&pace) - 0.01) < 1e-9);
}

int main(void) {
    RUN(test_a_failure_is_told_in_one_line_with_its_cause);
    RUN(test_a_jobs_words_are_no_markup_and_carry_no_secret);
    RUN(test_a_crash_loop_sends_three_failures_then_one_an_hour_and_always_its_end);
    RUN(test_only_the_end_is_sent_if_that_is_asked);
    RUN(test_a_remedy_that_is_tried_is_an_event_and_a_preset_is_not);
    RUN(test_the_pace_is_recent_and_starts_anew_with_each_attempt);
    tg_history_free(&history);
    return 0;
}
