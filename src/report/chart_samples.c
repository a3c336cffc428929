/* The plots of the samples: a line for each node, broken between attempts. */
#include <math.h>

#include "report/charts.h"
#include "report/plot.h"

/* More lines than this would hide the curves; the timeline has them all. */
enum { MOST_MARKED_FAILURES = 24 };
/* In the curves' coordinates. NaNs stand above the frame, where they cannot be taken for a value. */
enum { SMALLEST_GAP = 4, NAN_HEIGHT = -90 };

typedef struct {
    double low, high; /* NaN when there is no value */
} extent;

static extent find_extent(const tg_story *story, tg_sample_value which) {
    extent found = {NAN, NAN};
    for (const tg_samples *node = story->samples; node < story->samples + story->node_count; node++)
        for (size_t i = 0; i < node->count; i++) {
            found.low = fmin(found.low, node->items[i].values[which]);
            found.high = fmax(found.high, node->items[i].values[which]);
        }
    return found;
}

static bool marks_failures(const tg_story *story) {
    return story->crashes + story->hangs > 0 && story->crashes + story->hangs <= MOST_MARKED_FAILURES;
}

/* Follows the caption. `summary` is for those who cannot see the plot. */
static void begin_plot(tg_page *page, const tg_story *story, const char *classes, const char *summary,
                       const tg_scale *scale) {
    tg_page_add(page, "</figcaption><svg class=\"plot%s\" role=\"img\" aria-label=\"%s\">", classes, summary);
    tg_plot_add_scale(page, scale);
    tg_plot_add_times(page, story);
    tg_page_add(page, "<svg viewBox=\"0 0 %d %d\" preserveAspectRatio=\"none\">", TG_PLOT_WIDTH,
                TG_PLOT_HEIGHT);
    for (int i = 0; marks_failures(story) && i < story->history->attempt_count; i++)
        if (story->history->attempts[i].has_verdict)
            tg_page_add(page, "<path class=\"failure\" d=\"M%d 0V%d\"/>",
                        tg_plot_x(story, story->spans[i].end), TG_PLOT_HEIGHT);
}

static void end_plot(tg_page *page, const char *note) {
    tg_page_add(page, "</svg></svg>");
    if (note)
        tg_page_add(page, "<p class=\"note\">%s</p>", note);
    tg_page_add(page, "</figure>\n");
}

static void add_key(tg_page *page, const char *style, const char *words) {
    tg_page_add(page,
                "<span><svg class=\"key\" aria-hidden=\"true\"><path class=\"%s\" d=\"%s\"/></svg>%s</span>",
                style, style[0] == 'b' ? "M1 2h18v8H1z" : "M1 6h18", words);
}

static void add_point(tg_page *page, const tg_story *story, const tg_scale *scale, const tg_sample *sample,
                      tg_sample_value which, bool is_first) {
    int x = tg_plot_x(story, sample->time), y = tg_plot_y(scale, sample->values[which]);
    tg_page_add(page, is_first ? "M%d %dh0L" : " %d %d", x, y);
    if (is_first) /* so that one point alone is a dot */
        tg_page_add(page, "%d %d", x, y);
}

/* The end of the unbroken stretch that starts at `first`. A restart breaks it only where that can be seen. */
static size_t stretch_end(const tg_story *story, const tg_samples *node, size_t first,
                          tg_sample_value which) {
    bool is_loss = which >= TG_SAMPLE_LOSS && which <= TG_SAMPLE_LOSS_HIGH;
    const tg_sample *drawn = NULL;
    for (const tg_sample *next = node->items + first; next < node->items + node->count; next++) {
        bool has_value = !isnan(next->values[which]);
        bool is_apart =
            drawn && next->attempt != drawn->attempt &&
            tg_plot_x(story, next->time - next->seconds) - tg_plot_x(story, drawn->time) > SMALLEST_GAP;
        if (drawn && (has_value ? is_apart : is_loss && next->values[TG_SAMPLE_NANS] > 0))
            return (size_t)(next - node->items);
        drawn = has_value ? next : drawn;
    }
    return node->count;
}

/* With `back` other than `which`, the band between the two. */
static void add_curve(tg_page *page, const tg_story *story, const tg_scale *scale, const char *style,
                      tg_sample_value which, tg_sample_value back) {
    tg_page_add(page, "<path class=\"%s\" d=\"", style);
    for (const tg_samples *node = story->samples; node < story->samples + story->node_count; node++)
        for (size_t first = 0, end; first < node->count; first = end) {
            int points = 0;
            end = stretch_end(story, node, first, which);
            for (size_t i = first; i < end; i++)
                if (!isnan(node->items[i].values[which]))
                    add_point(page, story, scale, &node->items[i], which, !points++);
            for (size_t i = end; points && back != which && i-- > first;)
                if (!isnan(node->items[i].values[back]))
                    add_point(page, story, scale, &node->items[i], back, false);
        }
    tg_page_add(page, "\"/>");
}

static void add_steps(tg_page *page, const tg_story *story) {
    extent steps = find_extent(story, TG_SAMPLE_STEP);
    const tg_history *history = story->history;
    bool has_samples = !isnan(steps.high);
    for (int i = 0; !has_samples && i < history->attempt_count; i++)
        steps.high = fmax(steps.high, (double)history->attempts[i].outcome.last_step);
    if (!(steps.high > 0))
        return;
    char summary[80];
    TG_FORMAT(summary, "Steps over time, up to %.0f", steps.high);
    tg_scale scale = tg_scale_fit(TG_UNIT_COUNT, 0, steps.high, false);
    tg_page_add(page, "<figure><figcaption><h3>Step</h3>");
    if (marks_failures(story))
        add_key(page, "failure", "a failure");
    begin_plot(page, story, "", summary, &scale);
    if (has_samples)
        add_curve(page, story, &scale, "line", TG_SAMPLE_STEP, TG_SAMPLE_STEP);
    for (int i = 0; !has_samples && i < history->attempt_count; i++) {
        const tg_attempt *attempt = &history->attempts[i];
        if (attempt->outcome.last_step != TG_NO_STEP)
            tg_page_add(page, "<path class=\"line\" d=\"M%d %dL%d %d\"/>",
                        tg_plot_x(story, story->spans[i].working),
                        tg_plot_y(&scale, (double)attempt->from_step), tg_plot_x(story, story->spans[i].lost),
                        tg_plot_y(&scale, (double)attempt->outcome.last_step));
    }
    end_plot(page,
             has_samples
                 ? NULL
                 : "This run has no samples, so each line only joins an attempt's first step to its last.");
}

/* Comes last, since its label must stand outside the part that is stretched. */
static void add_nans(tg_page *page, const tg_story *story) {
    tg_page_add(page, "<path class=\"grid\" d=\"M0 %dH%d\"/><path class=\"nan\" d=\"", NAN_HEIGHT,
                TG_PLOT_WIDTH);
    for (const tg_samples *node = story->samples; node < story->samples + story->node_count; node++)
        for (const tg_sample *sample = node->items; sample < node->items + node->count; sample++)
            if (sample->values[TG_SAMPLE_NANS] > 0)
                tg_page_add(page, "M%d %dh0", tg_plot_x(story, sample->time), NAN_HEIGHT);
    tg_page_add(page, "\"/></svg><svg><text class=\"value\" x=\"-8\" y=\"%d%%\">NaN, inf</text>",
                100 * NAN_HEIGHT / TG_PLOT_HEIGHT);
}

static void add_loss(tg_page *page, const tg_story *story) {
    extent means = find_extent(story, TG_SAMPLE_LOSS);
    double low = fmin(means.low, find_extent(story, TG_SAMPLE_LOSS_LOW).low);
    double high = fmax(means.high, find_extent(story, TG_SAMPLE_LOSS_HIGH).high);
    bool has_nans = find_extent(story, TG_SAMPLE_NANS).high > 0, has_values = !isnan(high);
    if (!has_values && !has_nans)
        return;
    /* So that one spike does not flatten all the rest. */
    bool is_logarithmic = low > 0 && high > 20 * low;
    tg_scale scale = tg_scale_fit(TG_UNIT_PLAIN, has_values ? low : 0, has_values ? high : 1, is_logarithmic);
    char summary[120] = "The loss was never a finite number";
    if (has_values)
        TG_FORMAT(summary, "Loss over time, between %.4g and %.4g%s", low, high,
                  has_nans ? ", and at times not finite" : "");
    tg_page_add(page, "<figure><figcaption><h3>Loss%s</h3>",
                is_logarithmic ? " <small>log scale</small>" : "");
    add_key(page, "line", "mean");
    add_key(page, "band", "lowest to highest");
    begin_plot(page, story, has_nans ? " tall nans" : " tall", summary, &scale);
    add_curve(page, story, &scale, "band", TG_SAMPLE_LOSS_HIGH, TG_SAMPLE_LOSS_LOW);
    add_curve(page, story, &scale, "line", TG_SAMPLE_LOSS, TG_SAMPLE_LOSS);
    if (has_nans)
        add_nans(page, story);
    end_plot(page,
             "The value that <code>backward()</code> was called on, without a <code>GradScaler</code>'s "
             "factor. It is read at every 16th pass or twice a second, so a spike in between is not seen.");
}

/* `part` is drawn within `whole`, unless it is the same. The limit is drawn once it comes near. */
static void add_memory(tg_page *page, const tg_story *story, const char *title, tg_sample_value part,
                       tg_sample_value whole, tg_sample_value most) {
    double high = fmax(find_extent(story, part).high, find_extent(story, whole).high);
    double limit = find_extent(story, most).high;
    if (!(high > 0 && high < 1e18 && limit > 0 && limit < 1e18))
        return;
    bool is_near = high > limit / 3;
    tg_scale scale = tg_scale_fit(TG_UNIT_BYTES, 0, is_near ? fmax(high, limit) : high, false);
    char summary[120];
    TG_FORMAT(summary, "%s over time, up to %s", title, tg_text_size((uint64_t)high).text);
    tg_page_add(page, "<figure><figcaption><h3>%s <small>of %s</small></h3>", title,
                tg_text_size((uint64_t)limit).text);
    if (part != whole) {
        add_key(page, "line", "the job");
        add_key(page, "other", "the machine");
    }
    if (is_near)
        add_key(page, "limit", "limit");
    begin_plot(page, story, "", summary, &scale);
    if (is_near)
        tg_page_add(page, "<path class=\"limit\" d=\"M0 %dH%d\"/>", tg_plot_y(&scale, limit), TG_PLOT_WIDTH);
    if (part != whole)
        add_curve(page, story, &scale, "other", whole, whole);
    add_curve(page, story, &scale, "line", part, part);
    end_plot(page, part != whole && find_extent(story, part).high > find_extent(story, whole).high
                       ? "Memory that forked workers share counts once for each in the job's figure."
                       : NULL);
}

static void add_reading(tg_page *page, const tg_story *story, const char *title, tg_sample_value which,
                        tg_unit unit) {
    extent seen = find_extent(story, which);
    if (isnan(seen.high))
        return;
    tg_scale scale = unit == TG_UNIT_PERCENT ? tg_scale_fit(unit, 0, 100, false)
                                             : tg_scale_fit(unit, seen.low - 5, seen.high + 5, false);
    char summary[160];
    TG_FORMAT(summary, "%s over time, between %.0f and %.0f", title, seen.low, seen.high);
    tg_page_add(page, "<figure><figcaption><h3>%s</h3>", title);
    begin_plot(page, story, " short", summary, &scale);
    add_curve(page, story, &scale, "line", which, which);
    end_plot(page, NULL);
}

void tg_charts_add_samples(tg_page *page, const tg_story *story) {
    add_steps(page, story);
    add_loss(page, story);
    add_memory(page, story, "Memory", TG_SAMPLE_JOB_MEMORY, TG_SAMPLE_MEMORY, TG_SAMPLE_MEMORY_LIMIT);
    add_memory(page, story, "GPU memory", TG_SAMPLE_GPU_MEMORY, TG_SAMPLE_GPU_MEMORY,
               TG_SAMPLE_GPU_MEMORY_LIMIT);
    add_reading(page, story, "GPU use", TG_SAMPLE_GPU_LOAD, TG_UNIT_PERCENT);
    add_reading(page, story, "GPU temperature", TG_SAMPLE_GPU_CELSIUS, TG_UNIT_CELSIUS);
}
