#include "base/text.h"
#include "base/toml.h"
#include "check.h"

static bool note(void *text, const tg_toml_entry *entry, tg_error *error) {
    (void)error;
    tg_text_add(text, "%d:%s%s", entry->line, entry->key, entry->is_list ? "[]" : "");
    for (char **value = entry->values; value && *value; value++)
        tg_text_add(text, "<%s>", *value);
    tg_text_add(text, " ");
    return true;
}

static const char *read_sized(const char *bytes, size_t size) {
    static char result[2048];
    tg_text text = TG_TEXT(result);
    tg_error error;
    int line = 0;
    if (!tg_toml_read(bytes, size, note, &text, &line, &error))
        TG_FORMAT(result, "line %d: %s", line, error.text);
    return result;
}

static const char *read_all(const char *bytes) {
    return read_sized(bytes, strlen(bytes));
}

static void test_each_kind_of_value_is_read(void) {
    CHECK_TEXT(read_all("a = 1_000 # note\n\n\tb=true\nc = \"x \\\"y\\\" \\\\ # z\"\nd = 'C:\\new'\ne = ''"),
               "1:a<1000> 3:b<true> 4:c<x \"y\" \\ # z> 5:d<C:\\new> 6:e<> ");
    CHECK_TEXT(read_all("a = [\n 'x', # one\n \"y\",\n]\nb = []\nc = 2.5"), "1:a[]<x><y> 5:b[] 6:c<2.5> ");
    CHECK_TEXT(read_all("a = '''\nsh -c\n 'x''''\nb = 1"), "1:a<sh -c\n 'x'> 4:b<1> ");
}

static void test_a_file_from_windows_reads_the_same(void) {
    CHECK_TEXT(read_all("\xEF\xBB\xBF# note\r\nx = 1\r\n\r\ny = '''\r\np\r\nq'''\r\n"), "2:x<1> 4:y<p\nq> ");
    CHECK_CONTAINS(read_sized("\xFF\xFEx\0=\0", 6), "UTF-16");
    CHECK_CONTAINS(read_all("# note\rx = 1\r"), "CR alone");
}

static void test_a_mistake_is_named_with_its_line(void) {
    static const char *const cases[][2] = {
        {"\n[run]", "line 2: the file has no [sections]"},
        {"a: 1", "line 1: expected NAME = VALUE"},
        {"a = 1\nb = off", "line 2: the value of b is not"},
        {"a = \"C:\\temp\"", "single quotes"},
        {"a = \"x\\", "single quotes"},
        {"a = '''x\n\n", "line 1: a ''' is never closed"},
        {"a = 'x\nb = 'y'", "line 1: a ' is never closed"},
        {"a = ['x'\n'y']", "line 2: the list of a lacks a comma"},
        {"a\xC2\xA0= 1", "line 1: expected NAME = VALUE"},
        {"a = [[1]]", "cannot hold a list"},
        {"a = 1,5", "something follows"},
        {"a =\nb = 1", "line 1: a lacks a value"},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++)
        CHECK_CONTAINS(read_all(cases[i][0]), cases[i][1]);
}

static void test_the_limits_hold(void) {
    static char bytes[TG_TOML_LARGEST + 2];
    memset(bytes, '1', TG_TOML_LARGEST + 1);
    bytes[1] = '=';
    CHECK_CONTAINS(read_all(bytes), "over 64 KiB");
    bytes[TG_TOML_LONGEST_VALUE + 3] = '\0';
    CHECK_CONTAINS(read_all(bytes), "over 8000 bytes");
}

static void test_no_scramble_is_read_past_its_end(void) {
    static const char *const pieces[] = {"a", " = ", "'", "\"", "'''",  "\"\"\"", "\\",
                                         "[", "]",   ",", "\n", "\r\n", "#",      "1"};
    uint64_t seed = 1;
    int accepted = 0;
    for (int round = 0; round < 20000; round++) {
        char buffer[100];
        tg_text text = TG_TEXT(buffer);
        tg_text_add(&text, "a = ");
        for (uint32_t count = check_random(&seed, 8); count; count--)
            tg_text_add(&text, "%s", pieces[check_random(&seed, TG_COUNT(pieces))]);
        char *exact = malloc(text.length + 1); /* so that the sanitizer sees its end */
        CHECK(exact);
        accepted += !tg_text_starts_with(read_all(memcpy(exact, buffer, text.length + 1)), "line ");
        free(exact);
    }
    CHECK(accepted > 100 && accepted < 10000);
}

int main(void) {
    RUN(test_each_kind_of_value_is_read);
    RUN(test_a_file_from_windows_reads_the_same);
    RUN(test_a_mistake_is_named_with_its_line);
    RUN(test_the_limits_hold);
    RUN(test_no_scramble_is_read_past_its_end);
    return 0;
}
