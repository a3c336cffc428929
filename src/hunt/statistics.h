/* Exact statistics for small counts of failures, where the usual approximations promise too much. Pure. */
#pragma once

enum { TG_STATISTICS_MOST_RUNS = 10000 };

typedef struct {
    int failed, runs;
} tg_count;

typedef struct {
    double low, high;
} tg_interval;

/* Clopper and Pearson's 95% interval for the rate of failure; 0 to 1 for no runs. */
tg_interval tg_statistics_interval(tg_count count);
/* Fisher's exact test, two-sided: the chance of counts as uneven as these, if both have one rate. */
double tg_statistics_fisher(tg_count one, tg_count other);
/* Holm's adjustment, so that the chance of any false finding among all the tests is no more than one's. */
void tg_statistics_adjust(const double *p, double *adjusted, int count);

/* These two return 0 when TG_STATISTICS_MOST_RUNS would not do. */

/* The runs of each side that get Fisher's p below `alpha` four times in five, if the rates are as counted. */
int tg_statistics_runs_of_each(tg_count one, tg_count other, double alpha);
/* The runs that `growing` needs for that, if its rate stays as it is and `fixed` cannot be run again. */
int tg_statistics_runs_against(tg_count fixed, tg_count growing, double alpha);
