#include "report/html_attempts.h"

#include <ctype.h>
#include <stdlib.h>

#include "report/excerpt.h"
#include "report/run.h"

/* All the excerpts of the list of attempts together get this many times the longest text. */
enum { EXCERPT_SHARE = 48, SMALLEST_EXCERPT = 200 };

static void add_capitalised(tg_page *page, const char *words) {
    tg_page_add(page, "%c%s", toupper((unsigned char)words[0]), words + 1);
}

static void add_evidence(tg_page *page, const tg_verdict *verdict) {
    tg_page_add(page, "<h4>Evidence</h4><ul class=\"evidence\">%s",
                verdict->evidence_count ? "" : "<li>There is nothing to go on.</li>");
    for (int i = 0; i < verdict->evidence_count; i++) {
        tg_page_add(page, "<li>");
        (verdict->evidence[i].line > 0 ? tg_page_code : tg_page_prose)(page, verdict->evidence[i].text);
        tg_page_add(page, "<small>");
        if (verdict->evidence[i].line > 0)
            tg_page_add(page, "line %s of the log%s", tg_text_count(verdict->evidence[i].line).text,
                        verdict->evidence[i].meaning[0] ? ": " : "");
        tg_page_prose(page, verdict->evidence[i].meaning);
        tg_page_add(page, "</small></li>");
    }
    tg_page_add(page, "</ul>");
}

static void add_verdict(tg_page *page, const tg_verdict *verdict) {
    add_evidence(page, verdict);
    for (int i = 0; i < verdict->next_step_count; i++) {
        tg_page_add(page, "%s<li>", i ? "" : "<h4>Next steps</h4><ol>");
        tg_page_prose(page, verdict->next_steps[i]);
        tg_page_add(page, "</li>%s", i + 1 == verdict->next_step_count ? "</ol>" : "");
    }
    for (int i = 0; i < verdict->alternative_count; i++) {
        tg_page_add(page, "%s<li>", i ? "" : "<details><summary>What else it could be</summary><ul>");
        add_capitalised(page, tg_cause_description(verdict->alternatives[i].cause));
        tg_page_add(page, "<small>");
        tg_page_prose(page, verdict->alternatives[i].experiment);
        tg_page_add(page, "</small></li>%s", i + 1 == verdict->alternative_count ? "</ul></details>" : "");
    }
}

static void add_excerpt(tg_page *page, const char *title, const char *part, const char *name,
                        tg_excerpt excerpt) {
    if (!excerpt.text)
        return;
    tg_page_add(page, "<details><summary>%s <small>%s%s</small></summary>", title,
                excerpt.is_whole ? "" : part, name);
    tg_page_block(page, excerpt.text);
    tg_page_add(page, "</details>");
    free(excerpt.text);
}

static void add_files(tg_page *page, const tg_story *story, const tg_attempt *attempt, size_t most) {
    const char *name = "";
    if (most < SMALLEST_EXCERPT)
        return;
    if (attempt->has_verdict) {
        tg_excerpt stacks = tg_excerpt_stacks(story->folder, attempt, most, &name);
        add_excerpt(page, attempt->outcome.exception[0] ? "Traceback" : "Stacks", "the start of ", name,
                    stacks);
    }
    add_excerpt(page, "Log", "the end of ", "output.log",
                tg_excerpt_end(story->folder, attempt, "output.log", most));
}

static void add_cause(tg_page *page, const tg_verdict *verdict) {
    add_capitalised(page, verdict->cause == TG_CAUSE_UNKNOWN ? "cause unknown"
                                                             : tg_cause_description(verdict->cause));
    if (verdict->cause != TG_CAUSE_UNKNOWN)
        tg_page_add(page, " <span class=\"tag\">%s</span>", tg_confidence_name(verdict->confidence));
}

void tg_html_add_trouble(tg_page *page, const tg_story *story, const tg_trouble *trouble) {
    const tg_attempt *attempt = trouble->latest;
    tg_page_add(page, "<article id=\"verdict-%d\"><h3>", attempt->number);
    add_cause(page, &attempt->verdict);
    tg_page_add(page, "</h3><p class=\"note\">In ");
    tg_story_attempts(page, story, trouble);
    tg_page_add(page, "%s</p>",
                trouble->count > 1 ? ". This is the latest; each has a verdict of its own." : "");
    tg_text text = TG_TEXT_OF(8192);
    tg_report_attempt_ending(&text, story->history, attempt);
    text.data[0] = (char)toupper((unsigned char)text.data[0]);
    tg_page_add(page, "<p>");
    tg_page_prose(page, text.data);
    tg_page_add(page, ".</p>");
    tg_story_ranks(page, attempt);
    add_verdict(page, &attempt->verdict);
    add_files(page, story, attempt, page->longest / 2);
    add_excerpt(page, "Reproducer", "the start of ", "reproducer.py",
                tg_excerpt_start(story->folder, attempt, "reproducer.py", page->longest));
    tg_page_add(page, "</article>\n");
}

static bool has_card(const tg_story *story, const tg_attempt *attempt) {
    for (int i = 0; i < story->trouble_count; i++)
        if (story->troubles[i].latest == attempt)
            return true;
    return false;
}

static void add_summary(tg_page *page, const tg_attempt *attempt, const tg_attempt_span *span) {
    const tg_outcome *outcome = &attempt->outcome;
    const char *ended = outcome->ended ? tg_ended_name(outcome->ended) : "running";
    tg_page_add(page, "<summary><span>%d</span><b class=\"state %s\">%s</b><span>", attempt->number, ended,
                ended);
    if (attempt->has_verdict)
        add_capitalised(page, attempt->verdict.cause ? tg_cause_description(attempt->verdict.cause)
                                                     : "cause unknown");
    if (attempt->has_verdict && attempt->verdict.has_rank)
        tg_page_add(page, ", rank %d", attempt->verdict.rank);
    if (attempt->has_verdict && attempt->node_blamed)
        tg_page_add(page, ", node %d", attempt->node);
    tg_page_add(page, "</span><small>");
    if (outcome->last_step != TG_NO_STEP)
        tg_page_add(page, "step %s to %s",
                    tg_text_count(attempt->from_step > 0 ? attempt->from_step : 0).text,
                    tg_text_count(outcome->last_step).text);
    tg_page_add(page, "</small><small>%s</small></summary>", tg_story_duration(span->end - span->start).text);
}

static void add_attempt(tg_page *page, const tg_story *story, int index, size_t most) {
    const tg_attempt *attempt = &story->history->attempts[index];
    tg_text text = TG_TEXT_OF(16384);
    tg_page_add(page, "<details class=\"attempt\">");
    add_summary(page, attempt, &story->spans[index]);
    /* A link to what is inside a closed <details> opens it. */
    tg_page_add(page, "<div id=\"attempt-%d\">", attempt->number);
    tg_text_add(&text, "  began    %s\n", tg_story_time(attempt->started, TG_TIME_FULL).text);
    tg_report_attempt_course(&text, story->history, index);
    tg_page_rows(page, text.data);
    if (has_card(story, attempt)) {
        tg_page_add(page, "<p><a href=\"#verdict-%d\">Its verdict, evidence and log are above.</a></p>",
                    attempt->number);
    } else {
        if (attempt->has_verdict) {
            tg_page_add(page, "<h3>");
            add_cause(page, &attempt->verdict);
            tg_page_add(page, "</h3>");
            add_verdict(page, &attempt->verdict);
        }
        add_files(page, story, attempt, most);
    }
    tg_page_add(page, "</div></details>\n");
}

void tg_html_add_attempts(tg_page *page, const tg_story *story) {
    enum { MOST_IN_VIEW = 15, NEWEST = 10 };
    int count = story->history->attempt_count, earlier = count > MOST_IN_VIEW ? count - NEWEST : 0;
    size_t most = page->longest * EXCERPT_SHARE / 2 / (size_t)count;
    for (int i = 0; i < count; i++) {
        if (earlier && i == 0)
            tg_page_add(page, "<details class=\"earlier\"><summary>Attempts 1 to %d</summary>", earlier);
        add_attempt(page, story, i, most < page->longest / 2 ? most : page->longest / 2);
        if (i + 1 == earlier)
            tg_page_add(page, "</details>");
    }
}
