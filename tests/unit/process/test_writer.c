#include <stdatomic.h>

#include "base/text.h"
#include "check.h"
#include "os/clock.h"
#include "process/writer.h"

static atomic_bool is_blocked;

static void add(void *text, const void *bytes, size_t size) {
    while (is_blocked)
        tg_clock_sleep(0.001);
    tg_text_add_bytes(text, bytes, size);
}

static void test_a_stalled_writer_refuses_what_does_not_fit_and_keeps_the_order_of_the_rest(void) {
    char written[1000];
    tg_text text = TG_TEXT(written);
    tg_writer *writer = tg_writer_open(500);
    is_blocked = true;
    size_t count = 0;
    while (tg_writer_put(writer, add, &text, &"0123456789"[count % 10], 1))
        CHECK(++count < 500);
    CHECK(count > 2 && !tg_writer_flush(writer, 0.01) && tg_writer_is_stalled(writer, 0.01));
    is_blocked = false;
    CHECK(tg_writer_flush(writer, 1e9) && !tg_writer_is_stalled(writer, 0) && text.length == count);
    for (size_t at = 0; at < count; at++)
        CHECK(written[at] == "0123456789"[at % 10]);
    tg_writer_close(writer);
}

static void test_an_empty_queue_takes_a_write_larger_than_itself(void) {
    char written[16];
    tg_text text = TG_TEXT(written);
    tg_writer *writer = tg_writer_open(1);
    CHECK(tg_writer_put(writer, add, &text, "whole", 5));
    tg_writer_close(writer);
    CHECK(strcmp(written, "whole") == 0);
}

int main(void) {
    RUN(test_a_stalled_writer_refuses_what_does_not_fit_and_keeps_the_order_of_the_rest);
    RUN(test_an_empty_queue_takes_a_write_larger_than_itself);
    return 0;
}
