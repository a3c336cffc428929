#include "supervise/attempt.h"

#include <stdlib.h>
#include <string.h>

#include "base/words.h"
#include "os/clock.h"
#include "supervise/allocation.h"
#include "supervise/disk.h"
#include "supervise/environment.h"
#include "supervise/fencing.h"
#include "supervise/files.h"
#include "supervise/injection.h"
#include "supervise/inputs.h"
#include "supervise/nodes.h"
#include "supervise/ranks.h"
#include "supervise/remedies.h"
#include "supervise/resume.h"
#include "supervise/snapshots.h"
#include "supervise/standby.h"
#include "supervise/upkeep.h"

static const double tick_seconds = 0.1, busy_tick_seconds = 0.005;

static void on_tree(void *mailbox, const tg_exit *first) {
    tg_input input = {.kind = first ? TG_INPUT_FIRST_ENDED : TG_INPUT_TREE_EMPTY};
    if (first) {
        input.exit = *first;
        tg_signals_settle(); /* if Ctrl-C ended it, the loop must hear of that first */
    }
    tg_mailbox_post(mailbox, &input);
}

void tg_attempt_feed(tg_live_attempt *attempt, tg_input input) {
    tg_run *run = attempt->run;
    const tg_machine *machine = &attempt->machine;
    if (input.kind == TG_INPUT_FIRST_ENDED) /* Lightning's first process is itself a rank */
        tg_monitor_reap(attempt);
    tg_action action = tg_machine_feed(&attempt->machine, &input, tg_clock_now());
    attempt->monitor.pulse.roster.closed = machine->state >= TG_STATE_CLEARING;
    switch (action) {
    case TG_ACTION_NONE:
        break;
    case TG_ACTION_PASS_AND_OFFER:
        tg_run_notice(run, "the job has not stopped yet; one more Ctrl-C kills it");
        tg_tree_signal(attempt->tree, input.signal, input.shared);
        break;
    case TG_ACTION_PASS_SIGNAL:
        if (input.signal == TG_SIGNAL_RESIZE)
            tg_output_resize(run->output);
        if (!tg_snapshots_hold_signal(run, &input, tg_clock_now()) &&
            !tg_allocation_withholds(attempt, &input))
            tg_tree_signal(attempt->tree, input.signal, input.shared);
        break;
    case TG_ACTION_PASS_STOP:
        tg_tree_signal(attempt->tree, machine->stop, machine->stop_shared);
        break;
    case TG_ACTION_CLEAR:
        if (tg_tree_list(attempt->tree, &(int64_t){0}, 1))
            tg_run_notice(run, "the job has ended, but left processes running; ending them too");
        tg_tree_signal(attempt->tree, TG_SIGNAL_TERMINATE, false);
        break;
    case TG_ACTION_KILL_OVERDUE:
        tg_run_notice(run, "the job neither stopped nor moved for %s after %s (--grace); killing it",
                      tg_text_duration(machine->grace).text, tg_signal_name(machine->stop));
        tg_tree_kill(attempt->tree);
        break;
    case TG_ACTION_KILL:
        tg_tree_kill(attempt->tree);
        break;
    case TG_ACTION_GIVE_UP:
        attempt->gave_up = true;
        break;
    }
}

static bool launch(tg_live_attempt *attempt, tg_tree_request *request, const char *log_path, int *shell_code,
                   tg_error *error) {
    atomic_bool *is_stalled = attempt->run->nodes ? &attempt->channel.block->files.is_stalled : NULL;
    tg_run *run = attempt->run;
    uint64_t log_cap = (uint64_t)(run->history->settings.log_megabytes * 1e6);
    attempt->tree =
        tg_standby_take_over(run->standby, request, attempt->channel.memory.name, on_tree, &run->output);
    if ((attempt->record->warm = attempt->tree != NULL)) {
        tg_output_resize(run->output);
        if (!tg_output_start(run->output, log_path, log_cap, is_stalled, NULL))
            tg_tree_kill(attempt->tree);
    } else if ((run->output = tg_output_open(&request->output, &request->errors, error)) &&
               tg_output_start(run->output, log_path, log_cap, is_stalled, error)) {
        attempt->channel.block->files.output = tg_file_inode(request->output);
        attempt->tree = tg_tree_start(request, on_tree, &run->mailbox, shell_code, error);
        tg_output_handed_over(run->output);
    }
    return attempt->tree != NULL;
}

static bool start(tg_live_attempt *attempt, int *shell_code, tg_error *error) {
    tg_run *run = attempt->run;
    const tg_settings *settings = &run->history->settings;
    const tg_plan *plan = attempt->plan;
    int number = attempt->record->number;
    char path[TG_PATH_MAX], **arguments = NULL, **variables = NULL;
    tg_error failure;
    if (!tg_channel_create(&attempt->channel, run->folder->path, number, &plan->from, error))
        return false;
    tg_resume_start(attempt);
    tg_files_attach(run, &attempt->channel.block->files, plan);
    tg_snapshots_attach(run, &attempt->channel.block->snapshots, &plan->from);
    TG_FORMAT(attempt->record->channel, "%s", attempt->channel.memory.name);
    tg_run_record(run, TG_RECORD_ATTEMPT);
    tg_run_advise(run);
    if (!tg_run_folder_make_attempt(path, run->folder->own, number, &failure) ||
        !tg_path_join(path, path, "output.log", &failure))
        tg_run_notice(run, "this attempt's output will not be kept: %s", failure.text);

    tg_tree_request request = {.lock = run->folder->tree_lock};
    bool ok =
        (tg_environment_arguments(&arguments, run->command, settings, plan) &&
         tg_environment_variables(&variables, run->layer, attempt->channel.memory.name, number) &&
         (!run->folder->node || tg_words_add(&variables, "TRAINGUARD_NODE_FOLDER=%s", run->folder->own)) &&
         tg_standby_variables(run->standby, &variables) && tg_remedies_variables(&variables, run->history) &&
         tg_environment_added_words(&variables, settings) && tg_injection_variables(&variables, run) &&
         tg_inputs_launch(run, &arguments, &variables)) ||
        tg_fail(error, TG_ERROR_NO_MEMORY, "out of memory");
    request.arguments = arguments;
    request.variables = variables;
    tg_fencing_apply(run, &request);
    ok = ok && launch(attempt, &request, path, shell_code, error);
    tg_words_free(&arguments);
    tg_words_free(&variables);
    return ok;
}

/* The event loop. Nothing in it waits for the job, the disk or a driver: tasks and helpers do that. */
static void watch(tg_live_attempt *attempt) {
    tg_run *run = attempt->run;
    tg_hang_start(&run->hang, attempt->plan->patience, attempt->started);
    for (bool busy = false; attempt->machine.state != TG_STATE_DONE;) {
        tg_mailbox_wait(&run->mailbox, busy ? busy_tick_seconds : tick_seconds);
        double now = tg_clock_now();
        tg_monitor_turn(attempt, now);
        for (tg_input input;
             attempt->machine.state != TG_STATE_DONE && tg_mailbox_take(&run->mailbox, &input);)
            tg_attempt_feed(attempt, input);
        busy = tg_inbox_turn(attempt, now);
        busy |= tg_resume_turn(attempt, now);
        tg_gather_turn(attempt->gather, attempt->tree, &attempt->channel, now);
        busy |= tg_snapshots_turn(run, now);
        tg_input held;
        if (!attempt->machine.first_ended && tg_snapshots_release_signal(run, &held, now)) {
            tg_attempt_feed(attempt, held);
            tg_attempt_feed(attempt, (tg_input){.kind = TG_INPUT_ACTIVITY}); /* its grace starts now */
        }
        tg_allocation_turn(attempt);
        tg_standby_turn(run->standby,
                        attempt->monitor.pulse.stepping && attempt->machine.state == TG_STATE_RUNNING, now);
        if (!attempt->machine.first_ended)
            tg_upkeep_turn(run, now);
        tg_inputs_turn(run, attempt->monitor.pulse.stepping, now);
        tg_disk_turn(attempt, now);
        tg_files_turn(run, &attempt->channel.block->files, attempt->channel.block->step);
        tg_nodes_turn(attempt, now);
        tg_attempt_feed(attempt, (tg_input){.kind = TG_INPUT_TICK});
    }
}

static void describe_plan(tg_attempt *record, const tg_plan *plan, bool automatic) {
    record->started = tg_clock_wall();
    record->automatic = automatic;
    record->route = plan->route;
    record->patience = plan->patience;
    TG_FORMAT(record->doubt, "%s", plan->doubt);
    if (!plan->from.exists)
        return;
    record->from_step = record->saved_step = plan->from.step;
    record->from_serial = record->saved_serial = plan->from.serial;
    tg_text path = TG_TEXT(record->checkpoint);
    tg_text_add_clean(&path, plan->from.checkpoint, strlen(plan->from.checkpoint));
}

bool tg_attempt_run(tg_run *run, const tg_plan *plan, bool automatic, tg_attempt_result *result,
                    tg_error *error) {
    *result = (tg_attempt_result){0};
    tg_live_attempt *attempt = calloc(1, sizeof *attempt);
    if (!attempt || !(attempt->record = tg_history_add_attempt(run->history))) {
        free(attempt);
        return tg_fail(error, TG_ERROR_NO_MEMORY, "out of memory");
    }
    attempt->run = run;
    attempt->plan = plan;
    attempt->started = tg_clock_now();
    attempt->monitor.silences = 1;
    attempt->machine.grace = run->history->settings.grace;
    memset(run->notices, 0, sizeof run->notices);
    describe_plan(attempt->record, plan, automatic);
    const char *own_save = plan->from.exists ? "" : tg_files_unknown_checkpoint(run);
    tg_text own_text = TG_TEXT(attempt->record->own_save);
    tg_text_add_clean(&own_text, own_save, strlen(own_save));
    attempt->gather = tg_gather_start(run);

    bool started = start(attempt, &result->shell_code, error);
    if (started) {
        watch(attempt);
        tg_allocation_settle(attempt);
        tg_outcome *outcome = &attempt->record->outcome;
        outcome->ended = tg_machine_ended(&attempt->machine);
        outcome->exit = attempt->machine.exit;
        outcome->seconds = tg_clock_now() - attempt->started;
        attempt->record->warm &= !tg_standby_went_cold(run->standby);
        result->stop_asked = attempt->machine.stop_asked;
        result->stop = attempt->machine.stop;
        result->resume_failed = attempt->machine.resume_failed;
        /* Threads may be stuck on such a process too, and they keep all that they use. */
        if ((result->left_running = attempt->gave_up))
            return true; // NOLINT(clang-analyzer-unix.Malloc)
        tg_monitor_finish(attempt);
        tg_ranks_finish(attempt);
        tg_gather_finish(attempt->gather, outcome);
        tg_tree_free(attempt->tree);
        result->first_step_time = attempt->monitor.first_step_time;
        result->progress_time = attempt->monitor.progress_time;
    } else {
        tg_gather_finish(attempt->gather, &attempt->record->outcome);
    }
    if (run->output)
        tg_output_finish(run->output, started && attempt->record->outcome.ended != TG_ENDED_FINISHED);
    run->output = NULL;
    tg_inbox_finish(attempt);
    tg_resume_finish(attempt);
    tg_injection_offer(run, attempt->monitor.finding.awaits_gpu);
    tg_snapshots_detach(run);
    tg_channel_close(&attempt->channel);
    free(attempt);
    return started;
}
