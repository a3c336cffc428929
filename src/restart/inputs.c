#include "restart/inputs.h"

#include <stdlib.h>
#include <string.h>

#include "base/words.h"
#include "inputs/command.h"
#include "inputs/review.h"
#include "inputs/stored.h"
#include "journal/run_files.h"
#include "launcher/environment.h"
#include "os/clock.h"
#include "os/standard_input.h"

static const double store_seconds = 0.2, retry_seconds = 30;

struct tg_inputs {
    const tg_context *run;
    bool has_prepared; /* an attempt of this supervisor's */
    tg_shared_memory memory;
    bool supplies_script;

    /* While the task runs, it has these to itself. */
    tg_task task;
    tg_inputs_record record;
    const char *folder;
    uint32_t stored_changes;
    bool failed;
    double due;
};

/* "train.py", "train.py and model.py", or "a.py, b.py, c.py, d.py and 7 more". */
typedef struct {
    char text[240];
    bool is_plural;
} listing;

static listing list(char *const *names) {
    enum { MOST_NAMED = 5, LONGEST = 170 };
    size_t count = tg_words_count(names), at = 0;
    listing result = {.is_plural = count > 1};
    tg_text text = TG_TEXT(result.text);
    for (; at < count && at < MOST_NAMED && (!at || text.length + strlen(names[at]) < LONGEST); at++)
        tg_text_add(&text, "%s%s", !at ? "" : at + 1 < count ? ", " : " and ", names[at]);
    if (at < count)
        tg_text_add(&text, " and %d more", (int)(count - at));
    return result;
}

tg_inputs *tg_inputs_open(const tg_context *run) {
    if (run->history->settings.hunt.is_trial)
        return NULL;
    tg_inputs *self = calloc(1, sizeof *self);
    tg_error error = {.text = "out of memory"};
    if (!self || !tg_shared_memory_create(&self->memory, sizeof(tg_inputs_table), &error)) {
        tg_notice("a restart will not notice edits to the job's code: %s", error.text);
        free(self);
        return NULL;
    }
    tg_inputs_table *table = self->record.table = self->memory.data;
    self->record.is_kept = tg_environment_is_kept;
    self->run = run;
    self->folder = run->folder->own;
    table->run_started = run->history->started;
    TG_FORMAT(table->working_folder, "%s", run->history->settings.working_folder);
    if (!tg_inputs_load(&self->record, self->folder, &error))
        tg_notice("we cannot tell whether the job's code has changed: %s", error.text);
    return self;
}

static void store(void *context) {
    tg_inputs *self = context;
    uint32_t changes = self->record.table->changes;
    if (!(self->failed = !tg_inputs_store(&self->record, self->folder, NULL)))
        self->stored_changes = changes;
}

/* For `sh -c` and `python -c`. */
static void note_variables_of_command(tg_inputs_variables *variables, char *const *command) {
    for (; *command; command++)
        tg_inputs_variables_note(variables, *command, tg_environment_is_kept);
}

/* Adds the variables whose values differ from those that the job read. */
static void find_changed_variables(char ***names, tg_inputs *self) {
    tg_inputs_record *record = &self->record;
    tg_inputs_variables now = {0};
    if (record->exists)
        note_variables_of_command(&now, self->run->command);
    TG_INPUTS_EACH (file, record->table) {
        tg_inputs_content content = {0};
        const char *text = tg_inputs_kept(record->table, file);
        if (!text && tg_inputs_keeps(file) && tg_inputs_compare(record->table, file) == TG_INPUTS_SAME &&
            tg_inputs_read(&content, tg_inputs_path(record->table, file), TG_INPUTS_CODE))
            text = content.bytes;
        if (text)
            tg_inputs_variables_note(&now, text, record->is_kept);
        free(content.bytes);
    }
    tg_inputs_variables_changed(names, &record->variables, &now);
    tg_inputs_variables_free(&now);
}

static bool restore_variables(tg_inputs *self, tg_plan *plan) {
    tg_inputs_record *record = &self->record;
    char **missing = NULL, **changed = NULL;
    tg_inputs_variables_missing_secrets(&missing, &record->variables);
    bool ok = !missing;
    if (ok)
        find_changed_variables(&changed, self);
    else
        TG_FORMAT(plan->reason, "the job read %s, and we store no secret. Set %s again, then resume",
                  list(missing).text, list(missing).is_plural ? "them" : "it");
    for (char **name = changed; name && *name; name++)
        tg_inputs_variables_restore(&record->variables, *name);
    if (changed)
        tg_notice("%s %s changed since the last attempt; the job gets what it had then. To take the "
                  "change, go on with "
                  "`trainguard run --dir RUN -- COMMAND...`",
                  list(changed).text, list(changed).is_plural ? "have" : "has");
    tg_words_free(&missing);
    tg_words_free(&changed);
    return ok;
}

static void take_edits(tg_inputs *self, bool takes_variables) {
    tg_inputs_record *record = &self->record;
    char **edited = NULL;
    if (takes_variables) {
        find_changed_variables(&edited, self);
        tg_inputs_variables_missing_secrets(&edited, &record->variables);
        tg_inputs_variables_free(&record->variables);
    }
    tg_inputs_take_edits(&edited, record->table);
    if (edited) {
        listing names = list(edited);
        record->edited_attempt = record->table->attempt;
        TG_FORMAT(record->edits, "%s %s changed", names.text, names.is_plural ? "have" : "has");
        tg_notice("%s since the last attempt; the run goes on with %s now", record->edits,
                  names.is_plural ? "them as they are" : "it as it is");
    }
    tg_words_free(&edited);
}

static bool supply(tg_inputs *self, tg_plan *plan) {
    tg_inputs_review review;
    tg_inputs_review_restart(&review, self->record.table, self->run->command, plan);
    self->supplies_script = review.supplies_script;
    bool ok = !review.lost;
    listing names = list(ok ? review.supplied : review.lost);
    if (!ok)
        TG_FORMAT(plan->reason,
                  "%s %s changed since the job began, and we cannot give it the old %s. "
                  "`trainguard resume` goes on with %s now",
                  names.text, names.is_plural ? "have" : "has", names.is_plural ? "ones" : "one",
                  names.is_plural ? "them as they are" : "it as it is");
    else if (review.supplied)
        tg_notice("%s %s changed; the restart uses our copy of what the job read before", names.text,
                  names.is_plural ? "have" : "has");
    if (ok && review.doubtful) {
        char doubt[sizeof plan->doubt];
        names = list(review.doubtful);
        TG_FORMAT(doubt, "%s changed while the job ran", names.text);
        tg_notice("%s; the restart finds %s now", doubt,
                  names.is_plural ? "them as they are" : "it as it is");
        tg_plan_add_doubt(plan, doubt);
    }
    tg_inputs_review_free(&review);
    return ok;
}

static bool has_stepped(const tg_history *history) {
    for (int at = 0; at < history->attempt_count; at++)
        if (history->attempts[at].outcome.last_step > 0)
            return true;
    return false;
}

bool tg_inputs_prepare(tg_inputs *self, tg_plan *plan, bool automatic) {
    if (!self)
        return true;
    const tg_settings *settings = &self->run->history->settings;
    bool is_first = !self->has_prepared;
    self->has_prepared = true;
    if (is_first) {
        tg_standard_input_mark();
    } else if (!tg_standard_input_rewind()) {
        TG_FORMAT(plan->reason,
                  "the job has read from its standard input, a pipe, and we cannot give it that "
                  "again. Give it a file instead, or go on with `trainguard resume` and the same input");
        return false;
    }
    tg_inputs_table *table = self->record.table;
    tg_task_collect(&self->task, true);
    table->attempt = self->run->history->attempt_count + 1;
    table->attempt_started = tg_clock_wall();
    table->supplies = table->attempt > 1 && (automatic || settings->started_by == TG_STARTED_BY_SCHEDULER);
    table->has_missing_code = self->supplies_script = false;
    table->stepping = false;
    table->stepped_before = has_stepped(self->run->history);

    bool takes_variables = is_first && settings->started_by == TG_STARTED_BY_RUN && !automatic;
    if (is_first && !takes_variables && !restore_variables(self, plan))
        return false;
    if (!table->supplies)
        take_edits(self, takes_variables);
    else if (!supply(self, plan))
        return false;
    if (is_first) {
        tg_inputs_add_named(table, self->run->command);
        note_variables_of_command(&self->record.variables, self->run->command);
        table->changes++;
    }
    if (plan->from.exists && plan->from.attempt < self->record.edited_attempt)
        tg_plan_add_doubt(plan, self->record.edits);
    return true;
}

bool tg_inputs_launch(const tg_inputs *self, char ***arguments, char ***variables) {
    return tg_words_add(variables, TG_INPUTS_VARIABLE "=%s", self ? self->memory.name : "") &&
           (!self || !self->supplies_script ||
            tg_inputs_run_kept_script(self->record.table, arguments, variables));
}

void tg_inputs_tick(tg_inputs *self, bool stepping, double now) {
    if (!self)
        return;
    if (stepping)
        self->record.table->stepping = true;
    if (tg_task_collect(&self->task, false))
        self->due = now + (self->failed ? retry_seconds : store_seconds);
    if (!self->task.running && now >= self->due && self->stored_changes != self->record.table->changes)
        tg_task_start(&self->task, store, self);
}

void tg_inputs_close(tg_inputs *self, bool finished) {
    if (!self)
        return;
    tg_task_collect(&self->task, true);
    if (finished)
        tg_run_files_remove_inputs(self->folder);
    else if (self->stored_changes != self->record.table->changes)
        store(self);
}
