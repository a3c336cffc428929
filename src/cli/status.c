#include <string.h>

#include "cli/commands.h"
#include "journal/run_folder.h"
#include "os/clock.h"
#include "report/fences.h"
#include "report/run.h"
#include "watch/pulse.h"

/* The journal has a running job's step only now and then; its channel has it as of this instant. */
static void read_live_progress(tg_attempt *attempt, const char *path) {
    static tg_pulse pulse;
    tg_channel channel = {0};
    char folder[TG_PATH_MAX];
    if (!tg_path_resolve(folder, path, NULL) || !tg_channel_open(&channel, attempt->channel, NULL))
        return;
    if (channel.block->attempt == attempt->number &&
        strncmp(channel.block->run_folder, folder, TG_PATH_MAX) == 0 &&
        tg_pulse_update(&pulse, &channel, false)) {
        attempt->outcome.phase = pulse.phase;
        attempt->outcome.last_step = pulse.steps ? pulse.step : attempt->outcome.last_step;
    }
    tg_channel_close(&channel);
}

static void print_text(const tg_history *history, const char *path) {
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

static void print_json(const tg_history *history, const char *path) {
    json_t *json = tg_report_json(history, path);
    json_object_set_new(json, "fences", tg_report_fences_json());
    tg_cli_print_json(json);
}

static struct { bool json; } given;

static const tg_option options[] = {
    {.name = "--json", .flag = &given.json, .help = "print it as JSON"},
    {0},
};

static int status(char **arguments) {
    if (tg_cli_parse(&tg_command_status, arguments) > 1)
        tg_cli_usage_error(&tg_command_status, "status takes one run folder at most");

    static tg_history history;
    char path[TG_PATH_MAX];
    tg_error error;
    bool ok = tg_run_folder_choose(path, arguments[0], &error) && tg_run_folder_read(path, &history, &error);
    tg_attempt *last = tg_history_last(&history);
    if (ok && last && last->outcome.ended == TG_ENDED_NOT_YET) {
        last->outcome.seconds = tg_clock_wall() - last->started;
        read_live_progress(last, path);
    }
    if (!ok)
        tg_cli_say("%s", error.text);
    else if (given.json)
        print_json(&history, path);
    else
        print_text(&history, path);
    tg_history_free(&history);
    return ok ? 0 : TG_EXIT_OWN_FAILURE;
}

const tg_command tg_command_status = {
    .name = "status",
    .summary = "show a run's state and its attempts",
    .usage = "[--json] [RUN]",
    .about = "Shows the run in the folder RUN (default: the latest under .trainguard/): whether it is "
             "running, finished, failed or interrupted, and how each attempt began and ended.",
    .options = options,
    .exits = "Exits with 0 whatever the run's state, and with 125 when it cannot read the run.",
    .examples = "trainguard status\n"
                "trainguard status --json runs/guard | jq '.attempts[-1].last_step'\n",
    .operands = TG_OPERANDS_FOLDERS,
    .usage_exit = TG_EXIT_OWN_FAILURE,
    .main = status,
};
