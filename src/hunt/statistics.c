#include "hunt/statistics.h"

#include <math.h>

static const double tail = 0.025, wanted_power = 0.8;

static double log_factorial(int number) {
    static double known[2 * TG_STATISTICS_MOST_RUNS + 1];
    if (number > 2 * TG_STATISTICS_MOST_RUNS)
        return lgamma(number + 1);
    return known[number] > 0 ? known[number] : (known[number] = lgamma(number + 1));
}

static double log_choose(int from, int chosen) {
    return log_factorial(from) - log_factorial(chosen) - log_factorial(from - chosen);
}

static double binomial(int failed, int runs, double rate) {
    if (rate <= 0 || rate >= 1)
        return failed == (rate <= 0 ? 0 : runs);
    return exp(log_choose(runs, failed) + failed * log(rate) + (runs - failed) * log1p(-rate));
}

/* The rate at which so few failures would be as rare as `tail`. */
static double upper_bound(int failed, int runs) {
    double low = 0, high = 1;
    for (int halving = 0; halving < 50 && failed < runs; halving++) {
        double rate = (low + high) / 2, at_most = 0;
        for (int count = 0; count <= failed; count++)
            at_most += binomial(count, runs, rate);
        *(at_most > tail ? &low : &high) = rate;
    }
    return high;
}

tg_interval tg_statistics_interval(tg_count count) {
    return (tg_interval){1 - upper_bound(count.runs - count.failed, count.runs),
                         upper_bound(count.failed, count.runs)};
}

/* The chance that `first` of `failed` failures fall to the first side. */
static double split_chance(int first, int failed, int first_runs, int other_runs) {
    if (first > first_runs || failed - first > other_runs)
        return 0;
    return exp(log_choose(first_runs, first) + log_choose(other_runs, failed - first) -
               log_choose(first_runs + other_runs, failed));
}

double tg_statistics_fisher(tg_count one, tg_count other) {
    int failed = one.failed + other.failed;
    /* Rounding must not part a split from its mirror image. */
    double seen = split_chance(one.failed, failed, one.runs, other.runs) * (1 + 1e-7), p = 0;
    for (int first = 0; first <= failed; first++) {
        double chance = split_chance(first, failed, one.runs, other.runs);
        p += chance <= seen ? chance : 0;
    }
    return fmin(p, 1);
}

void tg_statistics_adjust(const double *p, double *adjusted, int count) {
    for (int i = 0; i < count; i++) {
        adjusted[i] = 0;
        for (int smaller = 0; smaller < count; smaller++) {
            int no_less = 0;
            for (int other = 0; other < count; other++)
                no_less += p[other] >= p[smaller];
            if (p[smaller] <= p[i])
                adjusted[i] = fmax(adjusted[i], fmin(1, no_less * p[smaller]));
        }
    }
}

/* Where all but a negligible share of the counts fall. */
static int bound(double mean, int sign, int most) {
    return (int)fmax(0, fmin(most, mean + sign * (6 * sqrt(mean) + 10)));
}

/* With as many runs on each side the test is symmetric, so p is twice the tail. */
static double power(double lower, double higher, int runs, double alpha) {
    double sum = 0, mean = runs * (lower + higher);
    for (int failed = bound(mean, -1, 2 * runs); failed <= bound(mean, 1, 2 * runs); failed++) {
        int unremarkable = bound(failed / 2.0, -1, runs); /* becomes the fewest on the lower side that are */
        for (double p = 0; (p += 2 * split_chance(unremarkable, failed, runs, runs)) < alpha;)
            unremarkable++;
        for (int first = bound(runs * lower, -1, runs);
             first < unremarkable && first <= bound(runs * lower, 1, runs); first++)
            if (failed - first <= runs)
                sum += binomial(first, runs, lower) * binomial(failed - first, runs, higher);
    }
    return sum;
}

int tg_statistics_runs_of_each(tg_count one, tg_count other, double alpha) {
    if (!one.runs || !other.runs)
        return 0;
    double first = (double)one.failed / one.runs, second = (double)other.failed / other.runs;
    double lower = fmin(first, second), higher = fmax(first, second);
    int too_few = 0, enough = 1;
    while (lower == higher || power(lower, higher, enough, alpha) < wanted_power) {
        if (enough == TG_STATISTICS_MOST_RUNS)
            return 0;
        too_few = enough;
        enough = (int)fmin(2 * enough, TG_STATISTICS_MOST_RUNS);
    }
    while (enough - too_few > 1) {
        int runs = (too_few + enough) / 2;
        *(power(lower, higher, runs, alpha) < wanted_power ? &too_few : &enough) = runs;
    }
    return enough;
}

int tg_statistics_runs_against(tg_count fixed, tg_count growing, double alpha) {
    for (int runs = growing.runs + 1; growing.runs && runs <= TG_STATISTICS_MOST_RUNS;
         runs += 1 + runs / 500) {
        int failed = (int)lround((double)growing.failed * runs / growing.runs);
        if (tg_statistics_fisher(fixed, (tg_count){failed, runs}) < alpha)
            return runs;
    }
    return 0;
}
