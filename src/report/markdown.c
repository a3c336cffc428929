/* The bug report. It is about one failure: the one that ended the run, or else the latest. */
#include <stdlib.h>
#include <string.h>

#include "report/document.h"
#include "report/excerpt.h"
#include "report/run.h"

static const tg_attempt *find_subject(const tg_history *history) {
    for (int i = history->attempt_count - 1; i >= 0; i--)
        if (history->attempts[i].has_verdict)
            return &history->attempts[i];
    return tg_history_last(history);
}

static void add_summary(tg_page *page, const tg_story *story, const tg_attempt *subject) {
    tg_page_add(page,
                "<!-- Read this before you share it. User names, home paths, host names and secrets were "
                "removed by pattern, and patterns miss some. -->\n\n## Summary\n\n");
    tg_story_headline(page, story);
    tg_page_add(page, "\n\n");
    tg_text text = TG_TEXT_OF(16384);
    if (subject)
        tg_report_attempt_course(&text, story->history, subject->number - 1);
    if (story->history->reason[0])
        tg_text_add(&text, "  end      %s\n", story->history->reason);
    tg_page_rows(page, text.data);
    tg_page_add(page, "## Command\n\n");
    tg_story_command(page, story);
}

static void add_cause(tg_page *page, const tg_verdict *verdict) {
    tg_page_add(page, "%s", tg_cause_description(verdict->cause));
    if (verdict->cause != TG_CAUSE_UNKNOWN)
        tg_page_add(page, " (%s)", tg_confidence_name(verdict->confidence));
}

static void add_note(tg_page *page, const char *note) {
    tg_page_add(page, "%s", note[0] ? " — " : "");
    tg_page_prose(page, note);
    tg_page_add(page, "\n");
}

static void add_verdict(tg_page *page, const tg_verdict *verdict) {
    tg_page_add(page, "## Verdict\n\nCause: **");
    add_cause(page, verdict);
    tg_page_add(page, "**, as trainguard reads this evidence:\n\n%s",
                verdict->evidence_count ? "" : "- There is nothing to go on.\n");
    for (int i = 0; i < verdict->evidence_count; i++) {
        if (verdict->evidence[i].line > 0)
            tg_page_add(page, "- Line %lld: ", (long long)verdict->evidence[i].line);
        else
            tg_page_add(page, "- Seen: ");
        tg_page_code(page, verdict->evidence[i].text);
        add_note(page, verdict->evidence[i].meaning);
    }
    for (int i = 0; i < verdict->alternative_count; i++) {
        tg_page_add(page, "%s- Or %s", i ? "" : "\nNot ruled out:\n\n",
                    tg_cause_description(verdict->alternatives[i].cause));
        add_note(page, verdict->alternatives[i].experiment);
    }
    tg_page_add(page, "\n");
}

static void add_excerpt(tg_page *page, const char *title, const char *remark, tg_excerpt excerpt) {
    if (!excerpt.text)
        return;
    tg_page_add(page, "## %s\n\n%s", title, excerpt.is_whole ? "" : remark);
    tg_page_block(page, excerpt.text);
    free(excerpt.text);
}

/* The newest of this cause, since the same script is written again only while the same operation fails. */
static void add_reproducer(tg_page *page, const tg_story *story, const tg_attempt *subject) {
    const tg_attempt *attempt = subject;
    while (attempt->number > 1 && !attempt->reproduction.operation[0])
        attempt--;
    if (attempt->verdict.cause != subject->verdict.cause)
        attempt = subject;
    tg_excerpt script = tg_excerpt_start(story->folder, attempt, "reproducer.py", page->longest);
    if (!script.text)
        return;
    tg_page_add(page,
                "## Reproducer\n\nIt runs the operation that failed in attempt %d, and needs only PyTorch.",
                attempt->number);
    if (attempt->reproduction.alone.result != TG_RERUN_NOT_RUN)
        tg_page_add(page, " Its result in a fresh process: `%s`.",
                    tg_rerun_result_name((int)attempt->reproduction.alone.result));
    bool fits = script.is_whole && strlen(script.text) <= page->longest;
    tg_page_add(page, "%s\n\n",
                fits ? "" : " It is too long to paste: attach `reproducer.py` from the attempt's folder.");
    if (fits)
        tg_page_block(page, script.text);
    free(script.text);
}

static void add_troubles(tg_page *page, const tg_story *story) {
    if (story->crashes + story->hangs < 2)
        return;
    tg_page_add(page, "## All failures\n\n");
    for (const tg_trouble *trouble = story->troubles; trouble < story->troubles + story->trouble_count;
         trouble++) {
        const tg_verdict *verdict = &trouble->latest->verdict;
        tg_page_add(page, "- Cause: ");
        add_cause(page, verdict);
        tg_page_add(page, ", in ");
        tg_story_attempts(page, story, trouble);
        if (verdict->evidence_count) {
            tg_page_add(page, ": ");
            tg_page_code(page, verdict->evidence[0].text);
        }
        tg_page_add(page, "\n");
    }
    tg_page_add(page, "\n");
}

void tg_document_add_markdown(tg_page *page, const tg_story *story) {
    const tg_attempt *subject = find_subject(story->history);
    add_summary(page, story, subject);
    if (subject && subject->has_verdict) {
        const char *name;
        add_verdict(page, &subject->verdict);
        add_excerpt(page, subject->outcome.exception[0] ? "Traceback" : "Stacks",
                    "Only the start fits here.\n\n",
                    tg_excerpt_stacks(story->folder, subject, page->longest * 3 / 4, &name));
        add_reproducer(page, story, subject);
    }
    if (story->history->trial_count) {
        tg_page_add(page, "## Remedies tried\n\n");
        tg_story_remedies(page, story);
    }
    add_troubles(page, story);
    tg_page_add(page, "## Environment\n\n");
    tg_story_environment(page, story, subject);
    if (subject)
        add_excerpt(page, "End of the log", "",
                    tg_excerpt_end(story->folder, subject, "output.log", page->longest / 3));
    tg_page_add(page, "Made by trainguard " TG_VERSION ".\n\n");
}
