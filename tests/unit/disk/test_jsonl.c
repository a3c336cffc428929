#include <string.h>

#include "base/text.h"
#include "check.h"
#include "disk/jsonl.h"
#include "os/file.h"
#include "os/process.h"

static char path[64];

static void write_raw(const char *bytes, size_t size) {
    tg_file file;
    CHECK(tg_file_open(&file, path, TG_OPEN_APPEND, NULL) && tg_file_write(file, bytes, size, NULL));
    tg_file_close(&file);
}

#define WRITE_RAW(literal) write_raw(literal, sizeof(literal) - 1)

static bool note_line(void *seen, json_t *line, tg_error *error) {
    (void)error;
    tg_text_add(seen, "%s ", line ? tg_json_member(line, "n") : "damaged");
    return true;
}

static const char *read_from(uint64_t *offset) {
    static char seen[100];
    tg_text text = TG_TEXT(seen);
    CHECK(tg_jsonl_read(path, offset, 1, note_line, &text, NULL));
    return seen;
}

static void test_a_line_that_comes_in_pieces_is_taken_once(void) {
    uint64_t offset = 0;
    WRITE_RAW("{\"n\":\"a\"}\n\r\n{\"n\":");
    CHECK_TEXT(read_from(&offset), "a damaged ");
    WRITE_RAW("\"b\"}");
    CHECK_TEXT(read_from(&offset), "b ");
    WRITE_RAW("\n");
    CHECK_TEXT(read_from(&offset), "");
    CHECK(tg_file_remove(path, NULL));
}

static void test_a_tear_and_zeros_cost_no_later_line(void) {
    WRITE_RAW("{\"n\0\0\0{\"n\":\"a\"}\n{\"to");
    CHECK(tg_jsonl_append(path, "{\"n\":\"b\"}\n", 10, false, NULL));
    CHECK_TEXT(read_from(&(uint64_t){0}), "a damaged b ");
    CHECK(tg_file_remove(path, NULL));
}

static void test_a_line_may_be_longer_than_one_read(void) {
    static char blanks[200000];
    WRITE_RAW("{\"n\":\"a\"}\n{\"n\":");
    write_raw(memset(blanks, ' ', sizeof blanks), sizeof blanks);
    WRITE_RAW("\"b\"}\n{\"n\":\"c\"}\n");
    CHECK_TEXT(read_from(&(uint64_t){0}), "a b c ");
    CHECK(tg_file_remove(path, NULL));
}

int main(void) {
    TG_FORMAT(path, "test-jsonl-%lld", (long long)tg_process_id());
    RUN(test_a_line_that_comes_in_pieces_is_taken_once);
    RUN(test_a_tear_and_zeros_cost_no_later_line);
    RUN(test_a_line_may_be_longer_than_one_read);
    return 0;
}
