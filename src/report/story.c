#include "report/story.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "os/shell.h"
#include "report/ranks.h"
#include "report/remedies.h"

/* Points in a plot: for one node, for all together, and the fewest for each. */
enum { POINTS = 900, ALL_POINTS = 3600, FEWEST_POINTS = 24 };

static int compare_troubles(const void *one, const void *other) {
    const tg_trouble *first = one, *second = other;
    return first->count != second->count ? second->count - first->count
                                         : first->latest->number - second->latest->number;
}

static void find_troubles(tg_story *story) {
    const tg_history *history = story->history;
    for (int i = history->attempt_count - 1; i >= 0; i--) {
        const tg_attempt *attempt = &history->attempts[i];
        story->crashes += attempt->outcome.ended == TG_ENDED_CRASH;
        story->hangs += attempt->outcome.ended == TG_ENDED_HANG;
        if (story->step == TG_NO_STEP)
            story->step = attempt->outcome.last_step;
        if (!attempt->has_verdict)
            continue;
        tg_trouble *trouble = story->troubles, *end = trouble + story->trouble_count;
        while (trouble < end && trouble->latest->verdict.cause != attempt->verdict.cause)
            trouble++;
        if (trouble == end)
            story->troubles[story->trouble_count++].latest = attempt;
        trouble->count++;
    }
    int fixed = history->state == TG_RUN_FAILED && story->trouble_count;
    qsort(story->troubles + fixed, (size_t)(story->trouble_count - fixed), sizeof(tg_trouble),
          compare_troubles);
}

static void read_samples(tg_story *story) {
    size_t most = (size_t)fmax(FEWEST_POINTS, fmin(POINTS, (double)ALL_POINTS / story->node_count));
    for (int node = 0; node < story->node_count; node++) {
        tg_samples *samples = &story->samples[node];
        if (!tg_samples_read(story->folder, node, samples, &story->no_samples))
            samples->count = 0;
        tg_samples_thin(samples, most);
    }
    /* The journal has a running job's step only once a minute. */
    const tg_samples *first = story->samples;
    const tg_sample *newest = first->count ? &first->items[first->count - 1] : NULL;
    if (newest && story->history->state == TG_RUN_RUNNING && newest->time > story->history->updated &&
        fabs(newest->values[TG_SAMPLE_STEP]) < 1e18)
        story->step = (int64_t)newest->values[TG_SAMPLE_STEP];
}

bool tg_story_open(tg_story *story, const tg_history *history, const char *folder, double now,
                   tg_error *error) {
    *story = (tg_story){.history = history, .folder = folder, .now = now, .step = TG_NO_STEP};
    story->node_count = history->nodes && history->settings.node_count > 1 ? history->settings.node_count : 1;
    story->spans = calloc((size_t)history->attempt_count + 1, sizeof *story->spans);
    story->samples = calloc((size_t)story->node_count, sizeof *story->samples);
    if (!story->spans || !story->samples)
        return tg_fail_no_memory(error);
    story->account = tg_account_reckon(history, now, story->spans);
    find_troubles(story);
    read_samples(story);
    return true;
}

void tg_story_close(tg_story *story) {
    for (int node = 0; story->samples && node < story->node_count; node++)
        free(story->samples[node].items);
    free(story->samples);
    free(story->spans);
}

tg_figure tg_story_duration(double seconds) {
    tg_figure figure = tg_text_duration(seconds);
    double hours = round(seconds / 3600);
    if (hours >= 48 && hours < 1e9)
        TG_FORMAT(figure.text, fmod(hours, 24) ? "%.0f days %.0f h" : "%.0f days", floor(hours / 24),
                  fmod(hours, 24));
    return figure;
}

/* A damaged journal can have any time at all. */
static time_t whole_time(double time) {
    return (time_t)fmax(86400, fmin(time, 1e10));
}

tg_figure tg_story_time(double time, tg_time_style style) {
    tg_figure figure = {""};
    time_t whole = whole_time(time);
    strftime(figure.text, sizeof figure.text,
             style == TG_TIME_MINUTE ? "%H:%M"
             : style == TG_TIME_DAY  ? "%a %d"
             : style == TG_TIME_DATE ? "%d %b"
                                     : "%a %d %b %Y, %H:%M",
             localtime(&whole));
    return figure;
}

double tg_story_zone(double time) {
    time_t whole = whole_time(time);
    struct tm local = *localtime(&whole), universal = *gmtime(&whole);
    int days = local.tm_year != universal.tm_year ? local.tm_year - universal.tm_year
                                                  : local.tm_yday - universal.tm_yday;
    return 60.0 * ((days * 24 + local.tm_hour - universal.tm_hour) * 60 + local.tm_min - universal.tm_min);
}

static void add_count(tg_page *page, int count, const char *one, const char *several) {
    if (count)
        tg_page_add(page, "%s %s", tg_text_count(count).text, count == 1 ? one : several);
}

void tg_story_headline(tg_page *page, const tg_story *story) {
    static const char *const verbs[] = {"is still going", "finished", "failed", "was interrupted"};
    const tg_history *history = story->history;
    const tg_attempt *last = tg_history_last(history);
    tg_page_add(page, "The run %s", verbs[history->state]);
    if (story->step != TG_NO_STEP)
        tg_page_add(page, " at step %s", tg_text_count(story->step).text);
    tg_page_add(page, " after %s", tg_story_duration(story->account.end - story->account.start).text);
    if (history->state == TG_RUN_FAILED && last && last->has_verdict) {
        const tg_verdict *verdict = &last->verdict;
        if (verdict->cause == TG_CAUSE_UNKNOWN)
            tg_page_add(page, ", for a cause that is not known");
        else
            tg_page_add(page, ": %s (%s)", tg_cause_description(verdict->cause),
                        tg_confidence_name(verdict->confidence));
    } else if (story->crashes || story->hangs) {
        tg_page_add(page, history->state == TG_RUN_FINISHED ? ", through " : ", and has met ");
        add_count(page, story->crashes, "crash", "crashes");
        tg_page_add(page, "%s", story->crashes && story->hangs ? " and " : "");
        add_count(page, story->hangs, "hang", "hangs");
    } else if (history->state != TG_RUN_FAILED && !story->account.unsure) {
        tg_page_add(page, ", with no failure");
    }
    tg_page_add(page, ".");
}

void tg_story_attempts(tg_page *page, const tg_story *story, const tg_trouble *trouble) {
    enum { MOST_SHOWN = 12 };
    int seen = 0, skipped = trouble->count > MOST_SHOWN ? trouble->count - MOST_SHOWN : 0;
    if (skipped)
        tg_page_add(page, "%d attempts, lately ", trouble->count);
    else
        tg_page_add(page, trouble->count > 1 ? "attempts " : "attempt ");
    for (const tg_attempt *attempt = story->history->attempts; attempt <= trouble->latest; attempt++) {
        if (!attempt->has_verdict || attempt->verdict.cause != trouble->latest->verdict.cause ||
            ++seen <= skipped)
            continue;
        tg_page_add(page, "%s", seen == skipped + 1 ? "" : seen == trouble->count ? " and " : ", ");
        if (page->form == TG_PAGE_HTML)
            tg_page_add(page, "<a href=\"#attempt-%d\">%d</a>", attempt->number, attempt->number);
        else
            tg_page_add(page, "%d", attempt->number);
    }
}

void tg_story_command(tg_page *page, const tg_story *story) {
    tg_text text = TG_TEXT_OF(32768);
    tg_shell_quote_all(&text, story->history->settings.command);
    tg_page_block(page, text.data);
}

void tg_story_ranks(tg_page *page, const tg_attempt *attempt) {
    tg_text text = TG_TEXT_OF(8192);
    tg_report_ranks(&text, attempt);
    if (text.length)
        tg_page_rows(page, text.data);
}

void tg_story_remedies(tg_page *page, const tg_story *story) {
    tg_text text = TG_TEXT_OF(32768);
    tg_report_remedies_story(&text, story->history);
    tg_page_rows(page, text.data);
}

static void add_fact(tg_page *page, const char *name, const char *value) {
    bool is_html = page->form == TG_PAGE_HTML;
    if (!value[0])
        return;
    tg_page_add(page, is_html ? "<dt>%s</dt><dd>" : "- **%s:** ", name);
    (is_html ? tg_page_prose : tg_page_code)(page, value);
    tg_page_add(page, "%s", is_html ? "</dd>" : "\n");
}

static void add_software(tg_page *page, const char *lines) {
    for (size_t size; *lines; lines += size + (lines[size] == '\n')) {
        char line[400];
        size = strcspn(lines, "\n");
        TG_FORMAT(line, "%.*s", (int)size, lines);
        /* The name goes into the markup as it is, so it must be a plain one. */
        size_t name = strspn(line, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_");
        if (isalpha((unsigned char)line[0]) && line[name] == ' ') {
            line[name] = '\0';
            add_fact(page, line, line + name + 1);
        }
    }
}

void tg_story_environment(tg_page *page, const tg_story *story, const tg_attempt *attempt) {
    static const tg_attempt none;
    attempt = attempt ? attempt : &none;
    const tg_platform *platform = &attempt->platform;
    const tg_readings *readings = &attempt->outcome.readings;
    bool is_html = page->form == TG_PAGE_HTML;
    tg_page_add(page, "%s", is_html ? "<dl>" : "");
    add_fact(page, "trainguard", platform->release[0] ? platform->release : "no versions were recorded");
    add_fact(page, "System", platform->system);
    add_fact(page, "CPU", platform->cpu[0] ? platform->cpu : readings->cpu);
    add_fact(page, "Memory", platform->memory > 0 ? tg_text_size((uint64_t)platform->memory).text : "");
    add_fact(page, "GPU",
             platform->gpus[0]                           ? platform->gpus
             : readings->gpu[0] || !platform->release[0] ? readings->gpu
                                                         : "none seen");
    add_fact(page, "Driver", platform->driver);
    add_software(page, platform->software);
    add_fact(page, "Nodes", story->node_count > 1 ? tg_text_count(story->node_count).text : "");
    add_fact(page, "Ranks",
             attempt->ranks.world_size > 1 ? tg_text_count(attempt->ranks.world_size).text : "");
    const tg_slurm *slurm = &story->history->slurm;
    char job[100];
    TG_FORMAT(job, "job %s, requeues: %d", slurm->job, slurm->restarts + slurm->queued);
    add_fact(page, "Slurm", slurm->job[0] ? job : "");
    add_fact(page, "Folder", story->history->settings.working_folder);
    tg_page_add(page, "%s", is_html ? "</dl>\n" : "\n");

    tg_text text = TG_TEXT_OF(32768);
    for (char **variable = story->history->settings.variables; variable && *variable; variable++)
        if (strlen(*variable) + 1 < text.capacity - text.length)
            tg_text_add(&text, "%s\n", *variable);
    if (!text.length)
        return;
    tg_page_add(page, "<details><summary>Variables</summary>\n\n");
    tg_page_block(page, text.data);
    tg_page_add(page, "</details>\n\n");
}
