/* The supervisor of one trial of a hunt: `run` with one attempt. The job gets no input, and its output goes
 * only to its log. */
#include "hunt/trial.h"

#include "cli/commands.h"
#include "cli/supervision.h"
#include "launcher/environment.h"
#include "os/stream.h"
#include "supervise/supervisor.h"

static void add_line(tg_text *text, const char *trial, const char *words) {
    tg_text_add(text, "trainguard: %s: %s\n", trial, words);
}

/* The hunt tells how the trial ended. */
static void describe(void *trial, const tg_history *history, tg_record_kind kind, tg_text *text) {
    if (kind == TG_RECORD_NOTICE)
        add_line(text, trial, history->notice);
}

int tg_command_trial(char **arguments) {
    static tg_history history;
    tg_settings *settings = &history.settings;
    if (!(arguments = tg_hunt_read_settings(arguments, &settings->hunt)) ||
        !tg_supervision_parse(&tg_command_run, arguments) || !tg_supervision.folder)
        return TG_EXIT_OWN_FAILURE;
    tg_supervision.settings.max_restarts = 0;
    tg_supervision.settings.keep = 1;
    tg_supervision.settings.remedies = TG_REMEDIES_OFF;
    tg_supervision.settings.standby = TG_STANDBY_OFF;

    tg_run_folder folder = TG_NO_RUN_FOLDER;
    tg_announcer announcer = {describe, (void *)tg_path_name(tg_supervision.folder),
                              tg_file_standard(TG_STANDARD_ERROR)};
    tg_error error;
    bool ok = tg_run_folder_take(&folder, tg_supervision.folder, &history, &error) &&
              tg_environment_record(settings, arguments, NULL, &error) &&
              tg_supervision_apply(settings, &error) && tg_stream_detach(&announcer.destination, &error) &&
              tg_supervise(&folder, &history, arguments, &announcer, &error);

    if (!ok) {
        tg_text text = TG_TEXT_OF(sizeof error.text + 256);
        add_line(&text, announcer.context, error.text);
        tg_file_write(announcer.destination, text.data, text.length, NULL);
    }
    tg_run_folder_release(&folder);
    tg_history_free(&history);
    return ok ? 0 : TG_EXIT_OWN_FAILURE;
}
