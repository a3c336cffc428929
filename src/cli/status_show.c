/* What `status` prints, once or with --watch. On a terminal, --watch only moves the cursor and erases. It
 * sets no mode, so however it ends there is none to put back. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "cli/cli.h"
#include "cli/runs.h"
#include "cli/screen.h"
#include "cli/status.h"
#include "os/clock.h"
#include "report/fences.h"
#include "report/pace.h"
#include "report/run.h"

#define HOME "\033[H"
#define ERASE_RIGHT "\033[K"
#define ERASE_BELOW "\033[J"

enum { TALLEST = 200 };
static const double usual_on_screen = 1, usual_in_pipe = 10, noteworthy_pause = 5;

typedef struct {
    const tg_history *history;
    const char *path;
    tg_pace pace;
    int told; /* attempts whose end has been printed */
    bool drawn;
} watcher;

void tg_status_print(const tg_history *history, const char *path) {
    char buffer[16384];
    tg_text text = TG_TEXT(buffer);
    tg_report_heading(&text, history, path, tg_clock_wall());
    tg_cli_print(TG_STANDARD_OUTPUT, &text);
    for (int i = 0; i < history->attempt_count; i++) {
        text = TG_TEXT(buffer);
        tg_report_attempt(&text, history, i, path);
        tg_cli_print(TG_STANDARD_OUTPUT, &text);
    }
    text = TG_TEXT(buffer);
    tg_report_ending(&text, history, path);
    tg_report_fences(&text, tg_clock_wall());
    tg_cli_print(TG_STANDARD_OUTPUT, &text);
}

json_t *tg_status_json(const tg_history *history, const char *path) {
    json_t *json = tg_report_json(history, path);
    json_object_set_new(json, "fences", tg_report_fences_json());
    return json;
}

static bool write_out(const char *bytes, size_t size, tg_error *error) {
    return tg_file_write(tg_file_standard(TG_STANDARD_OUTPUT), bytes, size, error);
}

/* NULL between attempts. */
static const tg_attempt *running_attempt(const tg_history *history) {
    const tg_attempt *last = tg_history_last(history);
    return last && last->outcome.ended == TG_ENDED_NOT_YET ? last : NULL;
}

static void add_progress(tg_text *text, const watcher *self) {
    const tg_attempt *attempt = running_attempt(self->history);
    if (!attempt) {
        tg_text_add(text, "%s", self->history->attempt_count ? "between attempts" : "starting");
        return;
    }
    tg_text_add(text, "attempt %d", attempt->number);
    if (attempt->outcome.last_step == TG_NO_STEP) {
        tg_text_add(text, ", no step seen in %s", tg_text_duration(attempt->outcome.seconds).text);
        return;
    }
    tg_text_add(text, ", step %s", tg_text_count(attempt->outcome.last_step).text);
    double rate = tg_pace_steps_per_second(&self->pace), still = tg_clock_now() - self->pace.moved;
    if (still > noteworthy_pause && (rate <= 0 || still > 2 / rate))
        tg_text_add(text, ", no new step seen for %s", tg_text_duration(still).text);
    else if (rate >= 1)
        tg_text_add(text, ", %.*f steps/s", rate < 100, rate);
    else if (rate > 0)
        tg_text_add(text, ", %s a step", tg_text_duration(1 / rate).text);
    if (attempt->saved_step != TG_NO_STEP)
        tg_text_add(text, ", saved at %s", tg_text_count(attempt->saved_step).text);
}

static int count_lines(const tg_text *text) {
    int count = text->length && text->data[text->length - 1] != '\n';
    for (size_t at = 0; at < text->length; at++)
        count += text->data[at] == '\n';
    return count;
}

/* Adds as many of the lines as there is room for. */
static void add_lines(tg_text *frame, const tg_text *text, int columns, int *room) {
    for (const char *line = text->data; *line && *room > 0; --*room) {
        size_t length = strcspn(line, "\n");
        tg_text_add(frame, ERASE_RIGHT);
        tg_screen_add_line(frame, line, length, columns);
        tg_text_add(frame, "\n");
        line += length + (line[length] == '\n');
    }
}

/* The oldest attempt from which on all fit; the last, in any case. */
static int first_shown(const watcher *self, int room) {
    char buffer[16384];
    int first = self->history->attempt_count;
    while (first > 0) {
        tg_text text = TG_TEXT(buffer);
        tg_report_attempt(&text, self->history, first - 1, self->path);
        if ((room -= count_lines(&text)) < (first > 1) && first < self->history->attempt_count)
            break;
        first--;
    }
    return first;
}

static bool draw(watcher *self, tg_terminal_size size, tg_error *error) {
    static char screen[TALLEST * 2048];
    char buffer[16384];
    tg_text frame = TG_TEXT(screen), text = TG_TEXT(buffer);
    /* What the terminal showed moves up into its history, where a clearing would have lost it. */
    for (int line = 1; line < size.lines && !self->drawn; line++)
        tg_text_add(&frame, "\n");
    self->drawn = true;
    tg_text_add(&frame, HOME);
    int room = (size.lines < TALLEST ? size.lines : TALLEST) - 1, columns = size.columns - 1;
    tg_text_add(&text, "now: ");
    add_progress(&text, self);
    tg_text_add(&text, "\n");
    tg_report_heading(&text, self->history, self->path, tg_clock_wall());
    add_lines(&frame, &text, columns, &room);
    int first = first_shown(self, room);
    for (int i = first; i < self->history->attempt_count; i++) {
        text = TG_TEXT(buffer);
        if (i == first && first > 0)
            tg_text_add(&text, "  (%d earlier attempt%s not shown)\n", first, first > 1 ? "s" : "");
        tg_report_attempt(&text, self->history, i, self->path);
        add_lines(&frame, &text, columns, &room);
    }
    tg_text_add(&frame, ERASE_BELOW);
    return write_out(screen, frame.length, error);
}

static bool append_lines(watcher *self, tg_error *error) {
    const tg_history *history = self->history;
    char buffer[16384];
    tg_text text;
    /* An attempt's story ends with how the next one began. */
    for (; self->told < history->attempt_count - 1; self->told++) {
        text = TG_TEXT(buffer);
        tg_report_attempt(&text, history, self->told, self->path);
        tg_cli_print(TG_STANDARD_OUTPUT, &text);
    }
    text = TG_TEXT(buffer);
    if (history->state == TG_RUN_RUNNING) {
        tg_text_add(&text, "after %s: ", tg_text_duration(tg_clock_wall() - history->started).text);
        add_progress(&text, self);
        tg_text_add(&text, "\n");
        return write_out(buffer, text.length, error);
    }
    if (history->attempt_count)
        tg_report_attempt(&text, history, history->attempt_count - 1, self->path);
    tg_report_ending(&text, history, self->path);
    tg_text_add(&text, "%s: %s", self->path, tg_run_state_name(history->state));
    tg_cli_print(TG_STANDARD_OUTPUT, &text);
    return true;
}

static bool append_json(const watcher *self, tg_error *error) {
    json_t *json = tg_status_json(self->history, self->path);
    double rate = running_attempt(self->history) ? tg_pace_steps_per_second(&self->pace) : 0;
    json_object_set_new(json, "time", json_real(tg_clock_wall()));
    json_object_set_new(json, "steps_per_second", rate > 0 ? json_real(rate) : json_null());
    size_t size;
    char *line = tg_json_line(json, JSON_ENSURE_ASCII, &size);
    bool ok = line ? write_out(line, size, error) : tg_fail_no_memory(error);
    json_decref(json);
    free(line);
    return ok;
}

static bool can_redraw(tg_terminal_size *size) {
    const char *kind = getenv("TERM");
    return tg_screen_size(size) && !(kind && strcmp(kind, "dumb") == 0);
}

bool tg_status_watch(tg_history *history, const char *path, bool json, double every, tg_error *error) {
    watcher self = {.history = history, .path = path};
    tg_terminal_size size;
    bool on_screen = !json && can_redraw(&size);
    if (every <= 0)
        every = on_screen ? usual_on_screen : usual_in_pipe;
    if (!json && !on_screen) {
        tg_text text = TG_TEXT_OF(16384);
        tg_report_heading(&text, history, path, tg_clock_wall());
        tg_cli_print(TG_STANDARD_OUTPUT, &text);
    }
    int shown_stage = -1;
    for (double due = 0, reading = 0;;) {
        double now = tg_clock_now();
        const tg_attempt *attempt = running_attempt(history);
        tg_pace_note(&self.pace, history->attempt_count, attempt ? attempt->outcome.last_step : TG_NO_STEP,
                     now);
        bool ended = history->state != TG_RUN_RUNNING;
        int stage = 2 * history->attempt_count + !attempt;
        if (ended && on_screen) {
            if (self.drawn)
                write_out(HOME ERASE_BELOW, strlen(HOME ERASE_BELOW), NULL);
            tg_status_print(history, path);
        } else if (ended || now >= due || stage != shown_stage) {
            due = now + every;
            shown_stage = stage;
            tg_screen_size(&size);
            if (!(json        ? append_json(&self, error)
                  : on_screen ? draw(&self, size, error)
                              : append_lines(&self, error)))
                return error->kind == TG_ERROR_CLOSED;
        }
        if (ended)
            return true;
        /* A week's journal takes a while to read, and should not take a core from the job. */
        tg_clock_sleep(fmax(fmin(every, 1), fmin(20 * reading, 5)));
        reading = tg_clock_now();
        if (!tg_runs_read(path, history, error))
            return false;
        reading = tg_clock_now() - reading;
    }
}
