#include "base/words.h"
#include "check.h"
#include "journal/journal.h"

#define PATH "test_journal.jsonl"

static tg_history written, replayed;
static char bytes[16384];

static void append(tg_record_kind kind) {
    tg_journal journal;
    CHECK(tg_journal_open(&journal, PATH, NULL) &&
          tg_journal_append(&journal, tg_record_write(&written, kind), false, NULL));
    tg_journal_close(&journal);
}

static bool replay(void) {
    tg_history_free(&replayed);
    memset(&replayed, 0, sizeof replayed);
    return tg_journal_replay(PATH, &replayed, NULL);
}

static void put(size_t size) {
    tg_file file;
    CHECK(tg_file_open(&file, PATH, TG_OPEN_CREATE, NULL) && tg_file_write(file, bytes, size, NULL));
    tg_file_close(&file);
}

static size_t write_run(void) {
    put(0);
    CHECK(tg_words_split(&written.settings.command, "python 'my train.py' caf\xe9", NULL));
    append(TG_RECORD_RUN);
    for (int64_t number = 1; number <= 2; number++) {
        tg_attempt *attempt = tg_history_add_attempt(&written);
        CHECK(attempt);
        append(TG_RECORD_ATTEMPT);
        attempt->outcome =
            (tg_outcome){.ended = TG_ENDED_CRASH, .last_step = 100 * number, .fault.address = UINT64_MAX};
        append(TG_RECORD_OUTCOME);
    }
    tg_file file;
    size_t size = 0;
    CHECK(tg_file_open(&file, PATH, TG_OPEN_READ, NULL) &&
          tg_file_read_at(file, 0, bytes, sizeof bytes, &size, NULL));
    tg_file_close(&file);
    CHECK(size < sizeof bytes && replay() && replayed.attempt_count == 2);
    CHECK_TEXT(replayed.settings.command[2], "caf\xe9");
    CHECK(replayed.attempts[1].outcome.fault.address == UINT64_MAX);
    return size;
}

static void test_a_kill_at_any_byte_loses_only_the_torn_record_and_appending_goes_on(void) {
    size_t size = write_run();
    int whole = 0;
    for (size_t cut = 0; cut < size; cut++) {
        whole += bytes[cut] == '\n'; /* a record that lacks only its newline is whole */
        /* The middle of a record is all alike, and under Wine each file costs milliseconds. */
        bool near_an_end = cut < 16 || memchr(bytes + cut - 16, '\n', 32);
        if (!near_an_end && cut % 11)
            continue;
        put(cut);
        CHECK(replay() == (whole > 0));
        CHECK(replayed.attempt_count == whole / 2);
        for (int i = 0; i < replayed.attempt_count; i++)
            CHECK(replayed.attempts[i].outcome.last_step == (whole > 2 * i + 2 ? 100 * (i + 1) : TG_NO_STEP));
        append(TG_RECORD_OUTCOME);
        replay();
        CHECK(replayed.attempt_count == 2 && replayed.attempts[1].outcome.last_step == 200);
    }
}

static void test_damage_anywhere_spares_the_other_lines(void) {
    size_t size = strlen(bytes), first_line = strcspn(bytes, "\n") + 1;
    uint64_t seed = 3;
    for (int trial = 0; trial < 300; trial++) {
        size_t at = first_line + check_random(&seed, (uint32_t)(size - first_line));
        char was = bytes[at];
        bytes[at] = (char)check_random(&seed, 256);
        put(size);
        CHECK(replay() && replayed.attempt_count >= 1);
        bytes[at] = was;
    }
}

int main(void) {
    RUN(test_a_kill_at_any_byte_loses_only_the_torn_record_and_appending_goes_on);
    RUN(test_damage_anywhere_spares_the_other_lines);
    tg_history_free(&written);
    tg_history_free(&replayed);
    return !tg_file_remove(PATH, NULL);
}
