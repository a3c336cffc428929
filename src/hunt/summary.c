#include "hunt/summary.h"

#include <math.h>

#include "os/shell.h"
#include "report/verdict.h"

enum { LISTED_TRIALS = 12 };

/* Never rounded to none or all. */
static tg_figure percent(double share) {
    tg_figure figure;
    double distance = fmin(share, 1 - share);
    TG_FORMAT(figure.text, "%.*f%%", distance <= 0 ? 0 : distance < 0.001 ? 4 : 1, 100 * share);
    return figure;
}

void tg_hunt_describe_progress(tg_text *text, const tg_hunt *hunt) {
    const tg_hunt_trial *trial = &hunt->trials[hunt->trial_count - 1];
    tg_count count = tg_hunt_count(hunt, trial->variant).count;
    tg_hunt_pace pace = tg_hunt_learn(hunt);
    const char *ending = "finished";
    for (int i = 0; i < hunt->failure_count; i++)
        if (hunt->failures[i].fingerprint == trial->fingerprint)
            ending = tg_hunt_is_undecided(&pace, trial) ? "was silent and ended, but is not counted yet"
                                                        : hunt->failures[i].summary;
    double seconds = 0;
    for (int i = 0; i < hunt->trial_count; i++)
        seconds += hunt->trials[i].seconds;
    int total = hunt->runs * hunt->variant_count;
    double left = seconds / hunt->trial_count * (total - hunt->trial_count);
    tg_text_add(text, "[%d/%d] trial %d", hunt->trial_count, total, trial->number);
    if (hunt->variant_count > 1)
        tg_text_add(text, " (%s)", hunt->variants[trial->variant].name);
    tg_text_add(text, ", %s: %s; %d of %d failed", tg_text_duration(trial->seconds).text, ending,
                count.failed, count.runs);
    if (left >= 60)
        tg_text_add(text, "; about %s to go", tg_text_duration(left).text);
}

static void add_trials(tg_text *text, const tg_hunt *hunt, const tg_hunt_pace *pace, uint64_t fingerprint,
                       int variant) {
    int count = 0;
    for (const tg_hunt_trial *trial = hunt->trials; trial < hunt->trials + hunt->trial_count; trial++) {
        if (trial->variant != variant || trial->fingerprint != fingerprint ||
            !tg_hunt_has_failed(pace, trial) || ++count > LISTED_TRIALS)
            continue;
        tg_text_add(text, "%s%d", count == 1 ? "  trials   " : ", ", trial->number);
        if (trial->last_step != TG_NO_STEP)
            tg_text_add(text, " at step %s", tg_text_count(trial->last_step).text);
    }
    if (count > LISTED_TRIALS)
        tg_text_add(text, " and %d more", count - LISTED_TRIALS);
    if (count && hunt->variant_count > 1)
        tg_text_add(text, " (%s)", hunt->variants[variant].name);
    tg_text_add(text, "%s", count ? "\n" : "");
}

void tg_hunt_describe_failure(tg_text *text, const tg_hunt *hunt, int index, const char *folder) {
    const tg_hunt_failure *failure = &hunt->failures[index];
    tg_hunt_pace pace = tg_hunt_learn(hunt);
    int count = 0;
    for (int i = 0; i < hunt->trial_count; i++)
        count += hunt->trials[i].fingerprint == failure->fingerprint &&
                 tg_hunt_has_failed(&pace, &hunt->trials[i]);
    if (!count)
        return;
    tg_text_add(text, "%d run%s %s\n", count, tg_plural(count), failure->summary);
    tg_report_verdict_brief(text, &failure->verdict);
    for (int variant = 0; variant < hunt->variant_count; variant++)
        add_trials(text, hunt, &pace, failure->fingerprint, variant);
    char path[TG_PATH_MAX];
    TG_FORMAT(path, "%s/trial-%d", folder, failure->trial);
    tg_text_add(text, "  more     trainguard explain ");
    tg_shell_quote(text, path);
    tg_text_add(text, "\n\n");
}

static void add_rate(tg_text *text, const char *name, tg_count count) {
    tg_interval interval = tg_statistics_interval(count);
    tg_text_add(text, "%s%s", name, name[0] ? ": " : "");
    if (count.runs)
        tg_text_add(text, "%d of %d run%s failed: %s (95%% interval %s to %s)\n", count.failed, count.runs,
                    tg_plural(count.runs), percent((double)count.failed / count.runs).text,
                    percent(interval.low).text, percent(interval.high).text);
    else
        tg_text_add(text, "no run to count\n");
}

static void add_comparison(tg_text *text, const tg_hunt *hunt, int variant,
                           const tg_hunt_comparison *comparison) {
    tg_count count = tg_hunt_count(hunt, variant).count;
    tg_count against = variant ? tg_hunt_count(hunt, 0).count : hunt->earlier;
    const char *other = variant ? "the baseline" : "before";
    if (!count.runs || !against.runs)
        return;
    if (!count.failed && !against.failed) {
        tg_text_add(text, "  result   nothing to compare: neither failed\n");
        return;
    }
    if (comparison->difference == TG_DIFFERENCE_UNDECIDED)
        tg_text_add(text, "  result   not shown to differ from %s: it could be chance", other);
    else
        tg_text_add(text, "  result   it fails %s often than %s; the difference is real",
                    comparison->difference == TG_DIFFERENCE_LOWER ? "less" : "more", other);
    tg_text_add(text, " (p = %.2g%s)\n", comparison->adjusted_p,
                comparison->adjusted_p > comparison->p ? ", allowing for the other comparisons" : "");
    if (comparison->difference != TG_DIFFERENCE_UNDECIDED)
        return;
    int more = comparison->runs_needed - count.runs;
    double all_pass = pow(1 - (double)against.failed / against.runs, count.runs);
    if (!count.failed && all_pass >= 0.05)
        tg_text_add(text, "  because  at the %s rate, %d run%s would all pass %s of the time\n",
                    variant ? "baseline's" : "earlier", count.runs, tg_plural(count.runs),
                    percent(all_pass).text);
    if (!comparison->runs_needed)
        tg_text_add(text, "  to tell  at these rates, even %s runs would not\n",
                    tg_text_count(TG_STATISTICS_MOST_RUNS).text);
    else
        tg_text_add(text, "  to tell  %s%d more run%s%s, if the rates hold (--runs %d)\n",
                    variant ? "about " : "", more, tg_plural(more), variant ? " of each" : "",
                    comparison->runs_needed);
}

static void add_variant(tg_text *text, const tg_hunt *hunt, int variant,
                        const tg_hunt_comparison *comparison) {
    tg_hunt_tally tally = tg_hunt_count(hunt, variant);
    add_rate(text,
             hunt->variant_count > 1 ? hunt->variants[variant].name
             : hunt->earlier.runs    ? "now"
                                     : "",
             tally.count);
    if (tally.undecided)
        tg_text_add(
            text,
            "  left out %d run%s that we ended for silence, but may only have been slow. --hang-after "
            "SECONDS says what a hang is\n",
            tally.undecided, tg_plural(tally.undecided));
    if (tally.remedy_idle)
        tg_text_add(text, "  beware   in %d run%s the remedy never took effect, which says nothing of it\n",
                    tally.remedy_idle, tg_plural(tally.remedy_idle));
    if (variant || hunt->earlier.runs)
        add_comparison(text, hunt, variant, comparison);
    else if (tally.count.runs && !tally.count.failed)
        tg_text_add(text,
                    "  result   this does not prove it healthy: a rate of up to %s could have been missed\n",
                    percent(tg_statistics_interval(tally.count).high).text);
    if (tally.count.runs > 1 && tally.count.failed == tally.count.runs && hunt->failure_count == 1)
        tg_text_add(text, "  beware   every run failed alike, so this is no rare fault\n");
}

void tg_hunt_describe_result(tg_text *text, const tg_hunt *hunt, const char *folder) {
    tg_hunt_comparison comparisons[TG_HUNT_VARIANTS];
    tg_hunt_compare(hunt, comparisons);
    if (hunt->earlier.runs)
        add_rate(text, "before", hunt->earlier);
    for (int i = 0; i < hunt->variant_count; i++)
        add_variant(text, hunt, i, &comparisons[i]);
    if (hunt->shared[0])
        tg_text_add(text, "Beware: trials may have resumed from %s, which an earlier one left.\n",
                    hunt->shared);
    tg_text_add(text, "To go on, repeat the command with --dir ");
    tg_shell_quote(text, folder);
    tg_text_add(text, "%s\n", hunt->state == TG_RUN_FINISHED ? " and a higher --runs" : "");
}
