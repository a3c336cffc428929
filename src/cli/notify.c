#include "cli/notify.h"

#include <stdlib.h>
#include <uv.h>

#include "base/json.h"
#include "base/words.h"
#include "cli/cli.h"
#include "cli/sources.h"
#include "loop/queue.h"
#include "notify/notifier.h"
#include "os/clock.h"
#include "report/events.h"

static struct {
    tg_notifier *notifier;
    tg_events events;
    char **command;
    char host[UV_MAXHOSTNAMESIZE], file_folder[TG_PATH_MAX];
} state;

static void complain(const char *text) {
    tg_cli_say("%s", text);
}

void tg_notify_start(const tg_run_folder *folder, tg_settings *settings) {
    const tg_supervision_options *options = &tg_supervision;
    if (!options->on_event && settings->had_on_event)
        tg_cli_say(
            "this run had --on-event, which may hold a secret and so is not stored. It sends no events "
            "unless you give that again");
    settings->had_on_event = !options->on_event && settings->had_on_event;
    if (!options->on_event || !tg_words_split(&state.command, options->on_event, NULL) || !state.command)
        return;
    settings->had_on_event = true;
    uv_os_gethostname(state.host, &(size_t){sizeof state.host});
    state.events = (tg_events){.mode = options->events, .folder = folder->path, .host = state.host};
    bool from_file = *tg_option_source(tg_sources_option("--on-event")) == TG_FROM_FILE;
    tg_path_parent(state.file_folder, tg_sources_file());
    state.notifier =
        tg_notifier_open(&(tg_notifier_order){.command = state.command,
                                              .working_folder = from_file ? state.file_folder : NULL,
                                              .seconds = options->event_seconds,
                                              .folder = folder,
                                              .complain = complain});
    if (!state.notifier)
        complain("--on-event: out of memory, so no events are sent");
}

void tg_notify_record(const tg_history *history, tg_record_kind kind) {
    json_t *event = state.notifier ? tg_events_make(&state.events, history, kind, tg_clock_now()) : NULL;
    size_t size;
    char *line = event ? tg_json_line(event, JSON_ENSURE_ASCII, &size) : NULL;
    if (line)
        tg_notifier_send(state.notifier, state.events.name, line);
    free(line);
    json_decref(event);
}

void tg_notify_finish(void) {
    if (state.notifier)
        tg_notifier_close(state.notifier, tg_queue_stops());
    state.notifier = NULL;
}
