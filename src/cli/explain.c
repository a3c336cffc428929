#include <string.h>

#include "base/json.h"
#include "cli/commands.h"
#include "diagnose/diagnose.h"
#include "evidence/reader.h"
#include "journal/run_folder.h"
#include "model/verdict_json.h"
#include "os/file.h"
#include "os/system_log.h"
#include "remedy/diagnosis.h"
#include "report/verdict.h"

enum { EXIT_NO_VERDICT = 2 };

/* What people pass for a log by mistake. Reading it would find no failure, and call that health. */
static const char *packed_kind(const char *bytes, size_t size) {
    static const struct {
        const char *magic, *kind;
    } kinds[] = {{"\x1f\x8b\x08", "compressed with gzip; unpack it first"},
                 {"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"},
                 {"\xfd\x37zXZ", "compressed with xz; unpack it first"},
                 {"PK\x03\x04", "a zip archive or a checkpoint, not a log"},
                 {"\x89PNG", "an image, not a log; paste the text instead"},
                 {"\xff\xd8\xff", "an image, not a log; paste the text instead"},
                 {"\177ELF", "a program or a core dump, not a log"}};
    for (size_t i = 0; i < TG_COUNT(kinds); i++)
        if (size >= strlen(kinds[i].magic) && memcmp(bytes, kinds[i].magic, strlen(kinds[i].magic)) == 0)
            return kinds[i].kind;
    return NULL;
}

static bool read_log(tg_file file, const char *name, tg_reader *reader, tg_error *error) {
    static char buffer[1 << 16];
    size_t got;
    for (bool first = true; tg_file_read(file, buffer, sizeof buffer, &got, error); first = false) {
        if (got == 0)
            return true;
        const char *kind = first ? packed_kind(buffer, got) : NULL;
        if (kind)
            return tg_fail(error, TG_ERROR_OTHER, "%s is %s", name, kind);
        tg_reader_feed(reader, buffer, got);
    }
    return tg_error_context(error, "%s", name);
}

static size_t read_some(void *buffer, size_t size, void *file) {
    size_t got;
    return tg_file_read(*(tg_file *)file, buffer, size, &got, NULL) ? got : (size_t)-1;
}

/* `text` is a string, a list of strings, or NULL. */
static void feed_output(tg_reader *reader, const json_t *text, const char *separator) {
    tg_reader_feed(reader, json_string_value(text), json_string_length(text));
    for (size_t i = 0; i < json_array_size(text); i++) {
        const json_t *part = json_array_get(text, i);
        tg_reader_feed(reader, json_string_value(part), json_string_length(part));
        tg_reader_feed(reader, separator, strlen(separator));
    }
}

/* Only what the cells printed: their code may mention errors that did not happen. */
static bool read_notebook(tg_file file, const char *name, tg_reader *reader, tg_error *error) {
    json_error_t problem = {0};
    json_t *notebook = json_load_callback(read_some, &file, JSON_ALLOW_NUL, &problem);
    const json_t *cells = json_object_get(notebook, "cells");
    for (size_t i = 0; i < json_array_size(cells); i++) {
        const json_t *outputs = json_object_get(json_array_get(cells, i), "outputs");
        for (size_t j = 0; j < json_array_size(outputs); j++) {
            feed_output(reader, json_object_get(json_array_get(outputs, j), "text"), "");
            feed_output(reader, json_object_get(json_array_get(outputs, j), "traceback"), "\n");
        }
    }
    bool is_notebook = json_is_array(cells);
    json_decref(notebook);
    return is_notebook || tg_fail(error, TG_ERROR_OTHER,
                                  "%s is not a notebook (%s); to read it as text, give it on standard input",
                                  name, problem.text[0] ? problem.text : "it has no cells");
}

static bool explain_log(const char *path, const char *name, tg_verdict *verdict, tg_error *error) {
    bool is_input = strcmp(path, "-") == 0;
    tg_file file = tg_file_standard(TG_STANDARD_INPUT);
    if (!is_input && !tg_file_open(&file, path, TG_OPEN_READ, error))
        return false;
    if (is_input && tg_file_is_terminal(file))
        tg_cli_say("paste the log, then press Ctrl-D (on Windows, Ctrl-Z and Enter)");
    tg_reader *reader = tg_reader_new();
    bool done =
        reader ? (tg_text_ends_with(path, ".ipynb") ? read_notebook : read_log)(file, name, reader, error)
               : tg_fail(error, TG_ERROR_NO_MEMORY, "no memory to read %s", name);
    if (done)
        tg_diagnose(tg_reader_finish(reader), NULL, verdict);
    tg_reader_free(reader);
    if (!is_input)
        tg_file_close(&file);
    return done;
}

typedef struct {
    char heading[2 * TG_PATH_MAX];
    char run[TG_PATH_MAX]; /* empty for a log */
    int attempt;
    tg_verdict verdict;
} explanation;

/* The last that failed; without one, the last. */
static const tg_attempt *choose_attempt(const tg_history *history) {
    for (int i = history->attempt_count; i-- > 0;)
        if (history->attempts[i].has_verdict || history->attempts[i].outcome.ended == TG_ENDED_CRASH)
            return &history->attempts[i];
    return tg_history_last(history);
}

static void add_unrecorded(tg_verdict *verdict, const char *text, const char *meaning) {
    memset(verdict, 0, sizeof *verdict);
    verdict->evidence_count = 1;
    tg_text quote = TG_TEXT(verdict->evidence[0].text);
    tg_text_add_clean(&quote, text, strcspn(text, "\n"));
    TG_FORMAT(verdict->evidence[0].meaning, "%s", meaning);
}

static void explain_attempt(const tg_history *history, const tg_attempt *attempt, explanation *result) {
    static const char *const endings[] = {"is running", "finished", "failed", "hung", "was interrupted"};
    const tg_outcome *outcome = &attempt->outcome;
    result->attempt = attempt->number;
    tg_text heading = TG_TEXT(result->heading);
    tg_text_add(&heading, "%s: attempt %d of %d %s", result->run, attempt->number, history->attempt_count,
                endings[outcome->ended]);
    if (outcome->last_step != TG_NO_STEP)
        tg_text_add(&heading, " at step %s", tg_text_count(outcome->last_step).text);
    if (attempt != tg_history_last(history))
        tg_text_add(&heading, "; the run %s",
                    history->state == TG_RUN_FINISHED ? "then finished"
                    : history->state == TG_RUN_FAILED ? "failed later"
                                                      : "went on");

    if (attempt->has_verdict) {
        result->verdict = attempt->verdict;
    } else if (attempt->node_lost) {
        char words[160];
        TG_FORMAT(words, "node %d (%s) went silent in mid-attempt", attempt->node, attempt->host);
        add_unrecorded(&result->verdict, words,
                       "trainguard went down with the job there: a power cut, a reboot, or a kill of both");
        TG_FORMAT(result->verdict.next_steps[result->verdict.next_step_count],
                  "On that machine: `%s | trainguard explain -`", tg_system_log_command);
        result->verdict.next_step_count++;
    } else if (outcome->ended == TG_ENDED_CRASH) {
        add_unrecorded(&result->verdict, attempt == tg_history_last(history) ? history->reason : "no output",
                       "the command could not be started");
    } else if (outcome->ended == TG_ENDED_INTERRUPTED && !outcome->exit.words[0]) {
        add_unrecorded(&result->verdict, "the journal stops without an ending",
                       "trainguard went down with the job: a power cut, a reboot, or a kill of both");
        TG_FORMAT(result->verdict.next_steps[result->verdict.next_step_count],
                  "Look for a kill or a reboot: `%s | trainguard explain -`", tg_system_log_command);
        result->verdict.next_step_count++;
    } else if (attempt == tg_history_last(history) && history->stopped_by_user) {
        add_unrecorded(&result->verdict, history->reason, "you asked for that, and nothing failed");
        result->verdict.cause = TG_CAUSE_EXTERNAL_SIGNAL;
        result->verdict.confidence = TG_CERTAIN;
    } else {
        char folder[TG_PATH_MAX] = "";
        tg_run_folder_node_path(folder, result->run, attempt->node, NULL);
        tg_diagnosis_review(folder, attempt, &result->verdict);
    }
}

static bool explain_run(const char *given, explanation *result, tg_error *error) {
    static tg_history history;
    bool ok =
        tg_run_folder_choose(result->run, given, error) && tg_run_folder_read(result->run, &history, error);
    const tg_attempt *attempt = ok ? choose_attempt(&history) : NULL;
    if (attempt)
        explain_attempt(&history, attempt, result);
    else if (ok)
        ok = tg_fail(error, TG_ERROR_NOT_FOUND, "%s has made no attempt", result->run);
    tg_history_free(&history);
    return ok;
}

static void print_json(const explanation *result) {
    json_t *json = tg_verdict_to_json(&result->verdict);
    if (result->run[0]) {
        json_object_set_new(json, "run", tg_json_text(result->run));
        json_object_set_new(json, "attempt", json_integer(result->attempt));
    }
    tg_cli_print_json(json);
}

static void print_text(const explanation *result) {
    tg_text text = TG_TEXT_OF(sizeof result->heading + TG_REPORT_VERDICT_SIZE);
    tg_text_add(&text, "%s\n", result->heading);
    tg_report_verdict_full(&text, &result->verdict);
    tg_cli_print(TG_STANDARD_OUTPUT, &text);
}

static struct { bool json; } given;

static const tg_option options[] = {
    {.name = "--json", .flag = &given.json, .help = "print the verdict as JSON"},
    {0},
};

static int explain(char **arguments) {
    if (tg_cli_parse(&tg_command_explain, arguments) > 1)
        tg_cli_usage_error(&tg_command_explain,
                           "explain takes one log file or run folder, or - for standard input");
    static explanation result;
    const char *path = arguments[0];
    bool is_input = path && strcmp(path, "-") == 0, ok;
    tg_file_info info;
    tg_error error;
    if (!path || (!is_input && tg_file_describe(path, &info, NULL) && info.kind == TG_FILE_FOLDER)) {
        ok = explain_run(path, &result, &error);
    } else {
        TG_FORMAT(result.heading, "%s", is_input ? "standard input" : path);
        ok = explain_log(path, result.heading, &result.verdict, &error);
    }
    if (!ok) {
        tg_cli_say("%s%s", error.text, path ? "" : "\nFor a log, name its file, or - for standard input");
        return EXIT_NO_VERDICT;
    }
    if (given.json)
        print_json(&result);
    else
        print_text(&result);
    return 0;
}

const tg_command tg_command_explain = {
    .name = "explain",
    .summary = "name the cause of a failure from its log or its run",
    .usage = "[--json] [FILE | - | RUN]",
    .about =
        "Reads a training log and names the cause of its failure: how sure that is, the lines that show it, "
        "what else it could be, and what to try next. Works offline. Adding the output of `python -m "
        "torch.utils.collect_env`, `nvidia-smi` or `dmesg` to the log sharpens the verdict. Of a notebook "
        "(.ipynb), it reads what the cells printed, and counts those lines.\n\nGiven a run "
        "folder (default: the latest under .trainguard/), shows the verdict on its last failed attempt.",
    .options = options,
    .exits = "Exits with 0 when it gives a verdict, and with 2 when it cannot read the log or the run.",
    .examples = "trainguard explain\n"
                "trainguard explain slurm-4210.out\n",
    .sh_examples = "(cat train.log; nvidia-smi; sudo dmesg) | trainguard explain -\n",
    .operands = TG_OPERANDS_FILES,
    .usage_exit = EXIT_NO_VERDICT,
    .main = explain,
};
