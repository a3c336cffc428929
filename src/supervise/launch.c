#include "supervise/launch.h"

#include <string.h>

#include "base/words.h"
#include "launcher/environment.h"
#include "os/clock.h"
#include "recover/plan.h"
#include "remedy/injection.h"

static void copy_clean(char *out, size_t size, const char *path) {
    tg_text text = tg_text_over(out, size);
    tg_text_add_clean(&text, path, strlen(path));
}

static void describe_plan(const tg_parts *parts, tg_attempt *record, const tg_plan *plan, bool automatic) {
    record->started = tg_clock_wall();
    record->automatic = automatic;
    record->went_back = parts->run.history->settings.before_jump;
    parts->run.history->settings.before_jump = false;
    record->route = plan->route;
    record->from_script = tg_resume_point_is_of_script(&plan->from);
    record->falls_back = parts->run.history->falls_back = plan->falls_back;
    if (!tg_recover_follows_loops(parts->run.history) && parts->run.history->ways.ours != TG_RESUME_FAILED)
        parts->run.history->ways.ours = TG_RESUME_UNCONFIRMED;
    record->patience = plan->patience;
    TG_FORMAT(record->doubt, "%s", plan->doubt);
    if (!plan->from.exists) {
        copy_clean(record->own_save, sizeof record->own_save, tg_files_unknown_checkpoint(parts->files));
        return;
    }
    record->from_step = record->saved_step = plan->from.step;
    record->from_serial = record->saved_serial = plan->from.serial;
    copy_clean(record->checkpoint, sizeof record->checkpoint, plan->from.checkpoint);
}

/* The kill may have been the user's own, who then wonders why the job has come back. */
static void tell_how_to_stop(const tg_attempt *record) {
    const tg_attempt *before = record->automatic && record->number > 1 ? record - 1 : NULL;
    if (before && before->outcome.ended == TG_ENDED_CRASH && before->outcome.exit.kind == TG_EXIT_KILLED &&
        before->verdict.cause != TG_CAUSE_RESOURCE_HOST_MEMORY)
        tg_notice("if that kill was meant to end the run, `trainguard stop` does");
}

static bool make_command(const tg_parts *parts, const tg_attempt_context *attempt, char ***arguments,
                         char ***variables) {
    const tg_context *run = attempt->run;
    const tg_settings *settings = &run->history->settings;
    return tg_environment_arguments(arguments, run->command, settings, attempt->plan) &&
           tg_environment_variables(variables, run->layer, attempt->channel->memory.name,
                                    attempt->record->number) &&
           (!run->folder->node || tg_words_add(variables, "TRAINGUARD_NODE_FOLDER=%s", run->folder->own)) &&
           tg_standby_variables(parts->standby, variables) &&
           tg_remedies_variables(variables, run->history) &&
           tg_environment_added_words(variables, settings) &&
           tg_injection_variables(variables, parts->remedies) &&
           tg_inputs_launch(parts->inputs, arguments, variables) &&
           tg_environment_preload(variables, run->layer, **arguments);
}

static tg_launch start_tree(const tg_parts *parts, const tg_attempt_context *attempt,
                            tg_tree_request *request, tg_error *error) {
    char log[TG_PATH_MAX];
    uint64_t log_cap = (uint64_t)(attempt->run->history->settings.log_megabytes * 1e6);
    tg_launch launch = {0};
    tg_path_join(log, attempt->folder, "output.log", NULL);
    launch.tree = tg_standby_take_over(parts->standby, request, attempt->channel, &launch.output);
    attempt->record->warm = launch.tree != NULL;
    if (launch.tree) {
        tg_output_resize(launch.output);
        if (!tg_output_start(launch.output, log, log_cap, NULL))
            tg_tree_kill(launch.tree);
        return launch;
    }
    launch.output = tg_output_open(&request->output, &request->errors, error);
    if (!launch.output || !tg_output_start(launch.output, log, log_cap, error))
        return launch;
    attempt->channel->block->files.output = tg_file_inode(request->output);
    launch.tree = tg_tree_start(request, tg_queue_post_tree, NULL, &launch.shell_code, error);
    tg_output_handed_over(launch.output);
    return launch;
}

tg_launch tg_launch_job(const tg_parts *parts, tg_attempt_context *attempt, bool automatic, tg_error *error) {
    const tg_run_folder *folder = attempt->run->folder;
    const tg_plan *plan = attempt->plan;
    tg_attempt *record = attempt->record;
    tg_launch launch = {0};
    describe_plan(parts, record, plan, automatic);
    if (!tg_channel_create(attempt->channel, folder->path, record->number, &plan->from, error))
        return launch;
    tg_resume_start(parts->resume, attempt);
    tg_nan_start(parts->nan, attempt);
    tg_files_attach(parts->files, &attempt->channel->block->files, plan);
    tg_snapshots_attach(parts->snapshots, &attempt->channel->block->snapshots, &plan->from);
    TG_FORMAT(record->channel, "%s", attempt->channel->memory.name);
    tg_record(TG_RECORD_ATTEMPT);
    tell_how_to_stop(record);
    tg_error failure;
    if (!tg_run_folder_make_attempt(attempt->folder, folder->own, record->number, &failure))
        tg_notice("this attempt's output will not be kept: %s", failure.text);

    char **arguments = NULL, **variables = NULL;
    if (make_command(parts, attempt, &arguments, &variables)) {
        tg_tree_request request = {.arguments = arguments, .variables = variables, .lock = folder->tree_lock};
        tg_remedies_fence_off(parts->remedies, &request);
        tg_recorder_flush(); /* what we have to say comes before the job's first line */
        launch = start_tree(parts, attempt, &request, error);
    } else {
        tg_fail_no_memory(error);
    }
    tg_words_free(&arguments);
    tg_words_free(&variables);
    return launch;
}
