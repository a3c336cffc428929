#include <uv.h>

#include "check.h"
#include "os/bell.h"
#include "os/clock.h"

/* A wait that misses its ring lasts until the test's deadline. */
static const double for_ever = 86400;

static void ring_in_a_moment(void *bell) {
    tg_clock_sleep(0.05);
    tg_bell_ring(bell);
}

static void test_a_ring_ends_a_wait(void) {
    tg_bell bell = 0;
    uv_thread_t thread;
    CHECK(uv_thread_create(&thread, ring_in_a_moment, (void *)&bell) == 0);
    tg_bell_wait(&bell, 0, for_ever);
    CHECK(bell == 1);
    uv_thread_join(&thread);
}

static void test_a_ring_just_before_the_wait_is_not_missed(void) {
    tg_bell bell = 0;
    tg_bell_ring(&bell);
    tg_bell_wait(&bell, 0, for_ever);
    CHECK(bell == 1);
}

static void test_without_a_ring_the_wait_takes_its_time(void) {
    tg_bell bell = 0;
    double began = tg_clock_now();
    tg_bell_wait(&bell, 0, 0.05);
    CHECK(tg_clock_now() - began > 0.04);
}

int main(void) {
    RUN(test_a_ring_ends_a_wait);
    RUN(test_a_ring_just_before_the_wait_is_not_missed);
    RUN(test_without_a_ring_the_wait_takes_its_time);
    return 0;
}
