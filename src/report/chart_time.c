/* The timeline of the attempts, and the bar of where the time went. They share their fills. */
#include "report/charts.h"
#include "report/plot.h"

enum { BAR_HEIGHT = 28, LANE_HEIGHT = 18 };
static const double least_seconds = 0.05; /* less would read as 0.0 s */

static const struct {
    const char *style, *name, *meaning;
} kinds[TG_SPENT_COUNT] = {
    [TG_SPENT_WORKING] = {"working", "Work that was kept", ""},
    [TG_SPENT_LOST_WORK] = {"lost", "Work that was lost",
                            "done after the checkpoint that the run went on from"},
    [TG_SPENT_HUNG] = {"hung", "Hung", "until the hang was ended"},
    [TG_SPENT_RESTARTING] = {"restarting", "Restarting", "from a failure to the next attempt's first step"},
    [TG_SPENT_STARTING] = {"starting", "Starting", "until the run's first step"},
    [TG_SPENT_STOPPED] = {"stopped", "Stopped", "with no attempt running or due"},
};

typedef enum { CRASHES, HANGS, STOPS, REMEDIES, LANE_COUNT } lane;

static void add_swatch(tg_page *page, tg_spent kind) {
    tg_page_add(page,
                "<svg class=\"key\" aria-hidden=\"true\"><rect class=\"%s\" x=\"2\" width=\"16\" "
                "height=\"12\"/></svg>",
                kinds[kind].style);
}

static void add_bar(tg_page *page, tg_spent kind, double from, double to) {
    if (to - from >= 0.005)
        tg_page_add(page, "<rect class=\"%s\" x=\"%.2f%%\" width=\"%.2f%%\" height=\"%d\"/>",
                    kinds[kind].style, from, to - from, BAR_HEIGHT);
}

static void add_attempt(tg_page *page, const tg_story *story, int index) {
    const tg_spent parts[] = {index ? TG_SPENT_RESTARTING : TG_SPENT_STARTING, TG_SPENT_WORKING,
                              TG_SPENT_LOST_WORK, TG_SPENT_HUNG, TG_SPENT_RESTARTING};
    const tg_attempt_span *span = &story->spans[index];
    const tg_attempt *attempt = &story->history->attempts[index];
    double due = !index ? story->account.start : attempt->automatic ? span[-1].end : span->start;
    const double times[] = {due, span->working, span->kept, span->lost, span->hung, span->end};
    /* The list of attempts has the same links, so a keyboard need not pass through these. */
    tg_page_add(page, "<a href=\"#attempt-%d\" tabindex=\"-1\"><title>Attempt %d, %s%s%s</title>",
                attempt->number, attempt->number, tg_story_duration(span->end - span->start).text,
                attempt->has_verdict ? ": " : "",
                attempt->has_verdict ? tg_cause_description(attempt->verdict.cause) : "");
    for (size_t i = 0; i < TG_COUNT(parts); i++)
        add_bar(page, parts[i], tg_plot_share(story, times[i]), tg_plot_share(story, times[i + 1]));
    double from = tg_plot_share(story, due), to = tg_plot_share(story, span->end);
    bool is_crowded = story->history->attempt_count > 30;
    if (to - from >= 3 && !is_crowded)
        tg_page_add(page, "<text%s x=\"%.2f%%\" y=\"-5\">%d</text>", to - from < 8 ? " class=\"minor\"" : "",
                    (from + to) / 2, attempt->number);
    if (index > 0)
        tg_page_add(page, "<line class=\"%s\" x1=\"%.2f%%\" x2=\"%.2f%%\" y2=\"%d\"/>",
                    is_crowded ? "seam fine" : "seam", from, from, BAR_HEIGHT);
    tg_page_add(page, "</a>");
}

static bool has_mark(const tg_history *history, const tg_attempt *attempt, lane which) {
    static const tg_ended endings[] = {TG_ENDED_CRASH, TG_ENDED_HANG, TG_ENDED_INTERRUPTED};
    if (which != REMEDIES)
        return attempt->outcome.ended == endings[which];
    for (const tg_remedy_trial *trial = history->trials; trial < history->trials + history->trial_count;
         trial++)
        if (trial->first == attempt->number && tg_trial_covers(trial, attempt->number))
            return true;
    return false;
}

static bool has_lane(const tg_history *history, lane which) {
    for (int i = 0; i < history->attempt_count; i++)
        if (has_mark(history, &history->attempts[i], which))
            return true;
    return false;
}

static void add_lane(tg_page *page, const tg_story *story, lane which, int y) {
    static const char *const names[] = {"crash", "hang", "stop", "remedy"};
    static const char *const shapes[] = {"M-3-3 3 3M-3 3 3-3", "M0-4 4 0 0 4-4 0z", "M-3-3h6v6h-6z",
                                         "M-4 0h8M0-4v8"};
    tg_page_add(page,
                "<line class=\"grid\" x2=\"100%%\" y1=\"%d\" y2=\"%d\"/><text class=\"value\" x=\"-8\" "
                "y=\"%d\">%s</text>",
                y, y, y, names[which]);
    for (int i = 0; i < story->history->attempt_count; i++)
        if (has_mark(story->history, &story->history->attempts[i], which))
            tg_page_add(page, "<svg x=\"%.2f%%\" y=\"%d\"><path class=\"mark %s\" d=\"%s\"/></svg>",
                        tg_plot_share(story, which == REMEDIES ? story->spans[i].start : story->spans[i].end),
                        y, names[which], shapes[which]);
}

void tg_charts_add_timeline(tg_page *page, const tg_story *story) {
    const tg_history *history = story->history;
    const double *spent = story->account.spent;
    static const char *const keys[] = {"work kept", "work lost", "hung", "restarting", "starting"};
    tg_page_add(page, "<figure><figcaption><h3>Attempts</h3>");
    for (tg_spent kind = 0; kind <= TG_SPENT_STARTING; kind++)
        if (spent[kind] >= least_seconds) {
            tg_page_add(page, "<span>");
            add_swatch(page, kind);
            tg_page_add(page, "%s</span>", keys[kind]);
        }
    int lanes = 0;
    for (lane which = 0; which < LANE_COUNT; which++)
        lanes += has_lane(history, which);
    tg_page_add(
        page,
        "</figcaption><svg class=\"plot timeline\" height=\"%d\" role=\"img\" "
        "aria-label=\"The attempts over time. They are listed below.\">"
        "<pattern id=\"stripes\" width=\"5\" height=\"5\" patternUnits=\"userSpaceOnUse\" "
        "patternTransform=\"rotate(45)\"><rect width=\"5\" height=\"5\"/><path d=\"M1 0v5\"/></pattern>"
        "<pattern id=\"dots\" width=\"5\" height=\"5\" patternUnits=\"userSpaceOnUse\">"
        "<rect width=\"5\" height=\"5\"/><circle cx=\"2.5\" cy=\"2.5\" r=\"1\"/></pattern>",
        BAR_HEIGHT + lanes * LANE_HEIGHT + 8);
    for (int i = 0; i < history->attempt_count; i++)
        add_attempt(page, story, i);
    int y = BAR_HEIGHT - LANE_HEIGHT / 2 + 4;
    for (lane which = 0; which < LANE_COUNT; which++)
        if (has_lane(history, which))
            add_lane(page, story, which, y += LANE_HEIGHT);
    tg_plot_add_times(page, story);
    tg_page_add(page, "</svg></figure>\n");
}

void tg_charts_add_account(tg_page *page, const tg_story *story) {
    const double *spent = story->account.spent;
    double total = 0, at = 0;
    for (tg_spent kind = 0; kind < TG_SPENT_COUNT; kind++)
        total += spent[kind] > 0 ? spent[kind] : 0;
    tg_page_add(page, "<svg class=\"bar\" height=\"%d\" aria-hidden=\"true\">", BAR_HEIGHT);
    for (tg_spent kind = 0; kind < TG_SPENT_COUNT; kind++)
        if (spent[kind] >= least_seconds) {
            add_bar(page, kind, at, at + 100 * spent[kind] / total);
            at += 100 * spent[kind] / total;
        }
    tg_page_add(page, "</svg><table class=\"account\">");
    for (tg_spent kind = 0; kind < TG_SPENT_COUNT; kind++) {
        if (!(spent[kind] >= least_seconds))
            continue;
        tg_page_add(page, "<tr><th scope=\"row\">");
        add_swatch(page, kind);
        tg_page_add(page, "%s <small>%s</small></th><td>%s</td><td>%.1f%%</td></tr>", kinds[kind].name,
                    kinds[kind].meaning, tg_story_duration(spent[kind]).text, 100 * spent[kind] / total);
    }
    tg_page_add(page, "</table>\n");
}
