/* The expected values are SciPy's: binomtest's exact interval, fisher_exact, and powers summed from those. */
#include <math.h>

#include "check.h"
#include "hunt/statistics.h"

static int is_near(double value, double expected) {
    return fabs(value - expected) < 1e-8;
}

static int has_interval(int failed, int runs, double low, double high) {
    tg_interval interval = tg_statistics_interval((tg_count){failed, runs});
    return is_near(interval.low, low) && is_near(interval.high, high);
}

static double fisher(int failed, int runs, int other_failed, int other_runs) {
    return tg_statistics_fisher((tg_count){failed, runs}, (tg_count){other_failed, other_runs});
}

static void test_intervals_are_exact(void) {
    CHECK(has_interval(3, 57, 0.010988255898587259, 0.14619906431052346));
    CHECK(has_interval(0, 20, 0, 0.1684334709830853));
    CHECK(has_interval(20, 20, 0.8315665290169147, 1));
    CHECK(has_interval(1, 2, 0.01257911709342506, 0.9874208829065749));
    CHECK(has_interval(500, 10000, 0.045809942198770603, 0.054454527028358866));
    CHECK(has_interval(0, 0, 0, 1));
}

static void test_fisher_is_two_sided_and_exact(void) {
    CHECK(is_near(fisher(3, 57, 0, 20), 0.5636363636363637));
    CHECK(is_near(fisher(0, 57, 3, 57), 0.24336283185840704));
    CHECK(is_near(fisher(6, 10, 0, 10), 0.010835913312693497));
    CHECK(is_near(fisher(5, 10, 5, 10), 1));
    CHECK(is_near(fisher(12, 200, 2, 190), 0.01181514298321857));
    CHECK(is_near(fisher(500, 10000, 430, 10000), 0.020452606060564718));
    CHECK(is_near(fisher(0, 0, 2, 5), 1));
}

static void test_holm_multiplies_by_rank_and_keeps_the_order(void) {
    double p[] = {0.04, 0.01, 0.03, 0.6}, adjusted[4];
    tg_statistics_adjust(p, adjusted, 4);
    CHECK(is_near(adjusted[1], 0.04) && is_near(adjusted[2], 0.09));
    CHECK(is_near(adjusted[0], 0.09) && is_near(adjusted[3], 0.6));
}

static void test_runs_needed_are_the_fewest_with_enough_power(void) {
    CHECK(tg_statistics_runs_of_each((tg_count){3, 57}, (tg_count){0, 20}, 0.05) ==
          149); /* 0.7961, then 0.8013 */
    CHECK(tg_statistics_runs_of_each((tg_count){1, 10}, (tg_count){5, 10}, 0.025) ==
          27); /* 0.7769, then 0.8029 */
    CHECK(tg_statistics_runs_against((tg_count){3, 57}, (tg_count){0, 20}, 0.05) == 96);
}

static void test_no_number_of_runs_tells_like_rates_apart(void) {
    CHECK(tg_statistics_runs_of_each((tg_count){2, 20}, (tg_count){1, 10}, 0.05) == 0);
    CHECK(tg_statistics_runs_of_each((tg_count){50, 1000}, (tg_count){51, 1000}, 0.05) == 0);
    CHECK(tg_statistics_runs_against((tg_count){3, 57}, (tg_count){1, 20}, 0.05) == 0);
}

int main(void) {
    RUN(test_intervals_are_exact);
    RUN(test_fisher_is_two_sided_and_exact);
    RUN(test_holm_multiplies_by_rank_and_keeps_the_order);
    RUN(test_runs_needed_are_the_fewest_with_enough_power);
    RUN(test_no_number_of_runs_tells_like_rates_apart);
}
