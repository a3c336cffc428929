/* A log as people have it reads the same as a clean one. */
#include "explain.h"
#include "rules/matcher.h"

static const char *const LOG[] = {
    "epoch 1 loss 0.51",
    "Traceback (most recent call last):",
    "  File \"C:\\work\\train.py\", line 41, in resume",
    "    state = torch.load(path)",
    "  File \"C:\\env\\Lib\\site-packages\\torch\\serialization.py\", line 900, in _legacy_load",
    "    magic = pickle_module.load(f)",
    "EOFError: Ran out of input",
};

static char buffer[1 << 16];

static const char *dressed(const char *before, const char *after) {
    tg_text text = TG_TEXT(buffer);
    for (size_t i = 0; i < TG_COUNT(LOG); i++)
        tg_text_add(&text, "%s%s%s", before, LOG[i], after);
    return buffer;
}

static void check_damaged_at(const tg_evidence *evidence, int64_t line) {
    tg_verdict verdict;
    tg_diagnose(evidence, NULL, &verdict);
    CHECK_CAUSE(&verdict, "checkpoint.damaged");
    CHECK(verdict.confidence == TG_LIKELY && verdict.evidence[0].line == line);
    CHECK_CONTAINS(verdict.evidence[0].text, "EOFError: Ran out of input");
    CHECK_CONTAINS(verdict.evidence[0].meaning, "train.py:41 in resume");
}

static void test_line_ends_colours_and_prefixes_change_nothing(void) {
    static const char *const forms[][2] = {
        {"", "\n"},
        {"", "\r\n"},
        {"", " \r\r\n"},
        {"\033[1;31m", "\033[0m\033[K\n"},
        {"\033]0;a window's title\a\033(B", "\n"},
        {" 12%|\xe2\x96\x88 | 3/25\r 16%|\xe2\x96\x88 | 4/25\r", "\n"},
        {"2025-03-01T10:00:00.123Z ", "\n"},
        {"[rank3]: ", "\n"},
        {" 7: ", "\n"},
        {"trainer-1  | ", "\n"},
        {"> ", "\n"},
    };
    for (size_t i = 0; i < TG_COUNT(forms); i++)
        check_damaged_at(read_text(dressed(forms[i][0], forms[i][1])), 7);
    check_damaged_at(read_text(dressed("", "\n\n")), 13);
}

static void test_colour_inside_a_message_does_not_hide_it(void) {
    const tg_verdict *verdict =
        explain("\033[0;31mOSError\033[0m: No space \033[1mleft\033[m on device", NULL);
    CHECK_CAUSE(verdict, "resource.disk");
    CHECK_TEXT(verdict->evidence[0].text, "OSError: No space left on device");
}

static void test_a_paste_that_lost_its_line_breaks_or_backslashes(void) {
    check_damaged_at(read_text(dressed("", " ")), 1);
    check_damaged_at(read_text(dressed("", "")), 1);
    dressed("", "\n");
    for (char *at; (at = strchr(buffer, '\\'));)
        memmove(at, at + 1, strlen(at));
    check_damaged_at(read_text(buffer), 7);
}

static void test_a_log_whose_start_is_cut_off(void) {
    CHECK_CAUSE(explain(strstr(dressed("", "\n"), "ization.py"), NULL), "checkpoint.damaged");
}

static void test_utf16_in_either_order_and_any_pieces(void) {
    static unsigned char wide[4096];
    const char *text = dressed("", "\r\n");
    for (size_t big = 0; big < 2; big++) {
        memset(wide, 0, sizeof wide);
        wide[big] = 0xFF;
        wide[1 - big] = 0xFE;
        wide[2 + big] = 0x0A; /* U+4E0A, whose low byte is a newline's */
        wide[3 - big] = 0x4E;
        for (size_t i = 0; text[i]; i++)
            wide[4 + 2 * i + big] = (unsigned char)text[i];
        for (size_t piece = 1; piece < 2000; piece *= 3)
            check_damaged_at(read_in_pieces(wide, 4 + 2 * strlen(text), piece), 7);
        /* Without its mark, as `>>` appends it to a file that began as something else. */
        check_damaged_at(read_in_pieces(wide + 4, 2 * strlen(text), 64), 7);
    }
}

static void test_a_message_is_found_anywhere_in_an_endless_line(void) {
    static const char message[] = " OSError: [Errno 24] Too many open files ";
    for (size_t at = 3400; at < 8400; at += 13) {
        memset(buffer, '.', 9000);
        memcpy(buffer + at, message, sizeof message - 1);
        buffer[9000] = '\0';
        const tg_verdict *verdict = explain(buffer, NULL);
        CHECK_CAUSE(verdict, "resource.file-handles");
        CHECK_CONTAINS(verdict->evidence[0].text, "Too many open files");
    }
}

static void test_where_the_pieces_are_cut_changes_nothing(void) {
    static tg_evidence whole;
    const tg_rulebook *book = tg_rules();
    uint64_t seed = 5;
    for (int round = 0; round < 20; round++) {
        tg_text text = TG_TEXT(buffer);
        for (int i = 0; i < 200; i++)
            tg_text_add(&text, "%s\033[0m",
                        book->rules[check_random(&seed, (uint32_t)book->rule_count)].sample);
        for (int i = 0; i < 50; i++)
            buffer[check_random(&seed, (uint32_t)text.length)] = (char)check_random(&seed, 256);
        memcpy(&whole, read_in_pieces(buffer, text.length, text.length), sizeof whole);
        const tg_evidence *pieces = read_in_pieces(buffer, text.length, 1 + check_random(&seed, 40));
        CHECK(whole.event_count > 20 && whole.event_count == pieces->event_count);
        for (int i = 0; i < whole.event_count; i++) {
            const tg_log_event *a = &whole.events[i], *b = &pieces->events[i];
            CHECK(a->rule == b->rule && a->line == b->line && a->count == b->count &&
                  a->contexts == b->contexts);
            CHECK_TEXT(a->quote, b->quote);
        }
    }
}

static void test_each_rank_keeps_its_own_traceback(void) {
    const tg_verdict *verdict =
        explain("[rank1]: Traceback (most recent call last):\n"
                "[rank0]: Traceback (most recent call last):\n"
                "[rank1]:   File \"model.py\", line 7, in forward\n"
                "[rank0]:   File \"/tmp/torchinductor_me/a.py\", line 9, in call\n"
                "[rank1]: RuntimeError: CUDA error: an illegal memory access was encountered\n",
                NULL);
    CHECK_CAUSE(verdict, "library.runtime");
    CHECK_CONTAINS(verdict->evidence[0].meaning, "(at model.py:7 in forward) (first on rank 1)");
}

static void test_source_listed_in_a_notebook_is_no_evidence(void) {
    const tg_verdict *verdict = explain("KeyError                     Traceback (most recent call last)\n"
                                        "Cell In[4], line 12\n"
                                        "     11     # shrink the batch on CUDA out of memory\n"
                                        "---> 12     size = config[\"batch\"]\n"
                                        "\n"
                                        "KeyError: 'batch'\n",
                                        NULL);
    CHECK_CAUSE(verdict, "code.error");
    CHECK(verdict->evidence[0].line == 6);
}

static void test_a_tail_keeps_the_line_numbers_of_its_log(void) {
    tg_reader *reader = tg_reader_new();
    tg_reader_start_at(reader, 1001);
    dressed("", "\n");
    tg_reader_feed(reader, buffer, strlen(buffer));
    check_damaged_at(tg_reader_finish(reader), 1007);
    tg_reader_free(reader);
}

static void test_versions_compare_by_their_parts(void) {
    CHECK(tg_match_number("1.7") < tg_match_number("1.10"));
    CHECK(tg_match_number("9.2") < tg_match_number("10"));
    CHECK(tg_match_number("3/4") == 75 && tg_match_number("3/0") == 0);
}

int main(void) {
    RUN(test_line_ends_colours_and_prefixes_change_nothing);
    RUN(test_colour_inside_a_message_does_not_hide_it);
    RUN(test_a_paste_that_lost_its_line_breaks_or_backslashes);
    RUN(test_a_log_whose_start_is_cut_off);
    RUN(test_utf16_in_either_order_and_any_pieces);
    RUN(test_a_message_is_found_anywhere_in_an_endless_line);
    RUN(test_where_the_pieces_are_cut_changes_nothing);
    RUN(test_each_rank_keeps_its_own_traceback);
    RUN(test_source_listed_in_a_notebook_is_no_evidence);
    RUN(test_a_tail_keeps_the_line_numbers_of_its_log);
    RUN(test_versions_compare_by_their_parts);
}
