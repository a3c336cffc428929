#include "remedy/reproducer.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/words.h"
#include "diagnose/reproduction.h"
#include "os/clock.h"
#include "os/tree.h"

static const double usual_seconds = 120, dying_seconds = 10, poll_seconds = 0.02;
/* Each one delays a restart by a start of PyTorch. */
enum { MOST_IN_A_RUN = 3 };

struct tg_reproducer {
    const tg_context *run;
    tg_fence_keeper *fence;
    char **launch; /* the job's Python, then its variables; never stored */
};

tg_reproducer *tg_reproducer_open(const tg_context *run, tg_fence_keeper *fence) {
    tg_reproducer *self = calloc(1, sizeof *self);
    if (self) {
        self->run = run;
        self->fence = fence;
    }
    return self;
}

void tg_reproducer_take_operation(tg_reproducer *self, const tg_event *event) {
    const tg_context *run = self->run;
    tg_reproduction *reproduction = &tg_history_last(run->history)->reproduction;
    /* Of several ranks that fail, the one that wrote the script counts. */
    if (reproduction->operation[0] || (reproduction->error[0] && !event->text[0]))
        return;
    TG_FORMAT(reproduction->error, "%s", event->title);
    TG_FORMAT(reproduction->line, "%s", event->place);
    reproduction->memory = event->memory;
    size_t length = strcspn(event->text, "\n");
    TG_FORMAT(reproduction->operation, "%.*s", (int)length, event->text);
    tg_words_free(&self->launch);
    for (const char *line = event->text + length; *line++; line += length)
        tg_words_add(&self->launch, "%.*s", (int)(length = strcspn(line, "\n")), line);
}

static double allowed_seconds(void) {
    const char *given = getenv("TRAINGUARD_REPRODUCER_SECONDS");
    char *end = NULL;
    double seconds = given ? strtod(given, &end) : 0;
    return given && end != given && seconds >= 0 ? seconds : usual_seconds;
}

static bool find_file(char *out, const tg_context *run, const char *name, tg_error *error) {
    return tg_run_folder_attempt_path(out, run->folder->own, run->history->attempt_count, name, error);
}

typedef struct {
    tg_exit exit;
    atomic_bool first_ended, empty;
} ending;

static void on_tree(void *context, const tg_exit *first) {
    ending *end = context;
    if (first)
        end->exit = *first;
    *(first ? &end->first_ended : &end->empty) = true;
}

/* Returns why we ended it, or NULL. */
static const char *await_tree(tg_tree *tree, ending *end) {
    double deadline = tg_clock_now() + allowed_seconds();
    while (!end->first_ended && !*tg_queue_waiting_stops() && tg_clock_now() < deadline)
        tg_clock_sleep(poll_seconds);
    tg_signals_drain();
    const char *why = *tg_queue_waiting_stops() ? "it was interrupted"
                      : !end->first_ended       ? "it took too long"
                                                : NULL;
    tg_tree_kill(tree);
    for (deadline = tg_clock_now() + dying_seconds; !end->empty && tg_clock_now() < deadline;)
        tg_clock_sleep(poll_seconds);
    return why;
}

static bool run_script(tg_reproducer *self, char *const *arguments, tg_rerun_findings *findings,
                       tg_error *error) {
    const tg_context *run = self->run;
    char log[TG_PATH_MAX];
    tg_tree_request request = {
        .arguments = arguments, .variables = self->launch + 1, .lock = run->folder->tree_lock};
    if (!find_file(log, run, "reproducer.log", error) ||
        !tg_file_open(&request.output, log, TG_OPEN_APPEND, error))
        return false;
    request.errors = request.output;
    tg_fence_apply(self->fence, &request);
    int shell_code;
    ending *end = calloc(1, sizeof *end);
    tg_tree *tree = end ? tg_tree_start(&request, on_tree, end, &shell_code, error) : NULL;
    tg_file_close(&request.output);
    if (tree) {
        findings->stopped = await_tree(tree, end);
        /* One that is stuck in the driver keeps what its thread may yet write to. */
        if (!end->empty)
            return true; // NOLINT(clang-analyzer-unix.Malloc)
        findings->exit = end->exit;
        tg_tree_free(tree);
    }
    free(end);
    return tree != NULL;
}

static json_t *take_findings(const char *path) {
    char text[8192];
    size_t size;
    tg_file_read_part(path, 0, text, sizeof text, &size, NULL);
    tg_file_remove(path, NULL);
    return json_loadb(text, size, 0, NULL);
}

/* `device` is NULL for the one where it failed. Returns the index of a twin of that card, or -1. */
static int try_alone(tg_reproducer *self, char *script, char *device, tg_rerun *alone) {
    const tg_context *run = self->run;
    static const char *const stages[] = {"", "control", "operation", "done"};
    char trial[TG_PATH_MAX], path[TG_PATH_MAX];
    char *arguments[] = {self->launch[0], trial, script, path, device, NULL};
    tg_rerun_findings findings = {0};
    tg_error error = {.text = "out of memory"};
    json_t *found = NULL;
    if (tg_path_join(trial, run->layer, "trainguard/_reproducer/trial.py", &error) &&
        find_file(path, run, "reproducer.json", &error) && run_script(self, arguments, &findings, &error))
        found = take_findings(path);
    else
        findings.stopped = error.text;

    const char *stage = "";
    int twin = -1, on_gpu = 0;
    json_int_t used = 0, total = 0;
    if (found)
        json_unpack(found, "{s?s s?i s?i s?i s?s s?b s?I s?I s?i}", "stage", &stage, "passes",
                    &findings.passes, "failures", &findings.failures, "differences", &findings.differences,
                    "error", &findings.error, "on_gpu", &on_gpu, "used", &used, "total", &total, "twin",
                    &twin);
    for (int i = 0; i <= TG_STAGE_DONE; i++)
        if (strcmp(stage, stages[i]) == 0)
            findings.stage = i;
    *alone = (tg_rerun){.on_gpu = on_gpu, .memory = {used, total}};
    tg_reproduction_classify(&findings, tg_history_last(run->history)->reproduction.error, alone);
    json_decref(found);
    return twin;
}

/* True if an earlier attempt's run of the same operation stands for this one's, or there have been enough. */
static bool recall(tg_history *history) {
    tg_attempt *last = tg_history_last(history);
    tg_reproduction *now = &last->reproduction;
    int count = 0;
    for (const tg_attempt *earlier = history->attempts; earlier < last; earlier++) {
        const tg_reproduction *then = &earlier->reproduction;
        count += then->alone.result != TG_RERUN_NOT_RUN;
        if (then->alone.result > TG_RERUN_UNFINISHED && then->script == now->script) {
            now->alone = then->alone;
            now->on_twin = then->on_twin;
            return true;
        }
    }
    return count >= MOST_IN_A_RUN;
}

static uint64_t hash_file(const char *path) {
    char text[16384];
    size_t size;
    tg_file_read_part(path, 0, text, sizeof text, &size, NULL);
    return tg_text_hash(TG_HASH_START, text, size);
}

static void experiment(tg_reproducer *self, tg_attempt *attempt) {
    const tg_context *run = self->run;
    tg_reproduction *reproduction = &attempt->reproduction;
    char script[TG_PATH_MAX], device[32];
    if (!find_file(script, run, "reproducer.py", NULL))
        return;
    reproduction->script = hash_file(script);
    if (!recall(run->history)) {
        tg_notice("%s failed; running it alone to find out why: %s", reproduction->operation, script);
        tg_recorder_sync(); /* an operation that took the GPU down may take the machine with it */
        int twin = try_alone(self, script, NULL, &reproduction->alone);
        if (reproduction->alone.result == TG_RERUN_UNFINISHED)
            tg_notice("the reproducer did not finish (%s), so it shows nothing", reproduction->alone.detail);
        if (twin >= 0 && !*tg_queue_waiting_stops() && tg_reproduction_wants_twin(&reproduction->alone)) {
            TG_FORMAT(device, "cuda:%d", twin);
            tg_notice("and on %s, a card of the same model", device);
            try_alone(self, script, device, &reproduction->on_twin);
        }
    }
    tg_reproduction_judge(attempt, script);
}

void tg_reproducer_conclude(tg_reproducer *self, bool may_run) {
    const tg_context *run = self->run;
    tg_history *history = run->history;
    tg_attempt *attempt = tg_history_last(history);
    const tg_remedy_trial *replay = tg_history_remedy(history, "replay-blocking");
    if (replay && replay->against > 0 && replay->first == attempt->number)
        tg_reproduction_name_line(attempt, &history->attempts[replay->against - 1]);
    else if (tg_reproduction_wants_replay(attempt))
        tg_attempt_offer(attempt, "replay-blocking", NULL);
    if (may_run && self->launch && !*tg_queue_waiting_stops() && !history->settings.hunt.is_trial &&
        allowed_seconds() > 0 && tg_reproduction_is_worth_running(attempt))
        experiment(self, attempt);
    tg_words_free(&self->launch);
}
