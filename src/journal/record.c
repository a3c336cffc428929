/* One table per record says which fields it carries, and serves both for writing and for reading. */
#include "journal/record.h"

#include <string.h>

#include "base/fields.h"
#include "journal/ranks.h"
#include "model/verdict_json.h"
#include "settings/table.h"

static const char *exit_names(int value) {
    static const char *const names[] = {"code", "fault", "killed", "stopped", NULL};
    return names[value];
}

/* The table of options names the other settings. */
static const tg_field run_fields[] = {
    FIELD(tg_history, "command", WORDS, settings.command),
    FIELD(tg_history, "command_has_secret", FLAG, settings.command_has_secret),
    FIELD(tg_history, "working_folder", TEXT, settings.working_folder),
    FIELD(tg_history, "variables", WORDS, settings.variables),
    FIELD(tg_history, "resume_with", WORDS, settings.resume_with),
    FIELD(tg_history, "had_on_event", FLAG, settings.had_on_event),
    FIELD(tg_history, "nodes", INT32, settings.node_count),
    FIELD(tg_history, "node", INT32, settings.node),
    FIELD(tg_history, "slurm_job", TEXT, slurm.job),
    FIELD(tg_history, "slurm_cluster", TEXT, slurm.cluster),
    FIELD(tg_history, "slurm_restarts", INT32, slurm.restarts),
    {0},
};

static const tg_field attempt_fields[] = {
    FIELD(tg_attempt, "automatic", FLAG, automatic),
    CHOOSE(tg_attempt, "route", route, tg_route_name),
    FIELD(tg_attempt, "from_step", STEP, from_step),
    FIELD(tg_attempt, "from_generation", INT64, from_serial),
    FIELD(tg_attempt, "from_script", FLAG, from_script),
    FIELD(tg_attempt, "falls_back", FLAG, falls_back),
    FIELD(tg_attempt, "went_back", FLAG, went_back),
    FIELD(tg_attempt, "checkpoint", TEXT, checkpoint),
    FIELD(tg_attempt, "own_save", TEXT, own_save),
    FIELD(tg_attempt, "patience", REAL, patience),
    FIELD(tg_attempt, "doubt", TEXT, doubt),
    FIELD(tg_attempt, "channel", TEXT, channel),
    {0},
};

#define PROGRESS_FIELDS                                                                                      \
    FIELD(tg_attempt, "step", STEP, outcome.last_step),                                                      \
        CHOOSE(tg_attempt, "phase", outcome.phase, tg_phase_name),                                           \
        FIELD(tg_attempt, "seconds", REAL, outcome.seconds),                                                 \
        FIELD(tg_attempt, "asks_resume_point", FLAG, asks_resume_point),                                     \
        FIELD(tg_attempt, "warm", FLAG, warm), FIELD(tg_attempt, "standby_ready", FLAG, standby_ready),      \
        FIELD(tg_attempt, "saved_step", STEP, saved_step),                                                   \
        FIELD(tg_attempt, "saved_generation", INT64, saved_serial)

static const tg_field progress_fields[] = {PROGRESS_FIELDS, {0}};

static const tg_field probe_fields[] = {
    FIELD(tg_probe, "step", STEP, step),
    FIELD(tg_probe, "digest", HEX, digest),
    FIELD(tg_probe, "optimizer_count", STEP, optimizer_count),
    FIELD(tg_probe, "batch_size", INT64, batch_size),
    FIELD(tg_probe, "counters", TEXT, counters),
    {0},
};

static const tg_field resume_fields[] = {
    CHOOSE(tg_attempt, "resume", resume, tg_resume_name),
    FIELD(tg_attempt, "detail", TEXT, resume_detail),
    FIELD(tg_attempt, "compared_steps", INT64, compared_steps),
    FIELD(tg_attempt, "lost_state", FLAG, lost_state),
    {0},
};

static const tg_field notice_fields[] = {FIELD(tg_history, "text", TEXT, notice), {0}};

// NOLINTBEGIN(bugprone-macro-parentheses): a member's name can have none
#define LEAK(prefix, member)                                                                                 \
    CHOOSE(tg_attempt, prefix "of", member.kind, tg_gauge_name),                                             \
        FIELD(tg_attempt, prefix "of_job", FLAG, member.is_of_job),                                          \
        FIELD(tg_attempt, prefix "step", INT64, member.step),                                                \
        FIELD(tg_attempt, prefix "seconds", REAL, member.seconds),                                           \
        FIELD(tg_attempt, prefix "rate", REAL, member.rate),                                                 \
        FIELD(tg_attempt, prefix "left", INT64, member.left),                                                \
        FIELD(tg_attempt, prefix "limit", INT64, member.limit)
// NOLINTEND(bugprone-macro-parentheses)

static const tg_field leak_fields[] = {LEAK("", leak), {0}};

static const tg_field jump_fields[] = {
    FIELD(tg_attempt, "after_step", INT64, jump.calm_step),
    FIELD(tg_attempt, "step", INT64, jump.step),
    FIELD(tg_attempt, "from", REAL, jump.before),
    FIELD(tg_attempt, "to", REAL, jump.after),
    FIELD(tg_attempt, "over_step", INT64, jump.over_step),
    FIELD(tg_attempt, "kept_attempt", INT32, before_jump.attempt),
    FIELD(tg_attempt, "kept_step", INT64, before_jump.step),
    FIELD(tg_attempt, "kept", TEXT, before_jump.path),
    {0},
};

#define READING(name, type) FIELD(tg_attempt, #name, type, outcome.readings.name)
#define GAUGE(name, kind)                                                                                    \
    FIELD(tg_attempt, name "_used", INT64, outcome.readings.gauges[kind].used),                              \
        FIELD(tg_attempt, name "_limit", INT64, outcome.readings.gauges[kind].limit)

#define ALONE(name, member)                                                                                  \
    CHOOSE(tg_attempt, name, reproduction.member.result, tg_rerun_result_name),                              \
        FIELD(tg_attempt, name "_runs", INT32, reproduction.member.runs),                                    \
        FIELD(tg_attempt, name "_on_gpu", FLAG, reproduction.member.on_gpu),                                 \
        FIELD(tg_attempt, name "_gpu_used", INT64, reproduction.member.memory.used),                         \
        FIELD(tg_attempt, name "_gpu_limit", INT64, reproduction.member.memory.limit),                       \
        FIELD(tg_attempt, name "_detail", TEXT, reproduction.member.detail)

static const tg_field outcome_fields[] = {
    CHOOSE(tg_attempt, "ended", outcome.ended, tg_ended_name),
    PROGRESS_FIELDS,
    CHOOSE(tg_attempt, "exit_kind", outcome.exit.kind, exit_names),
    FIELD(tg_attempt, "exit_code", INT64, outcome.exit.code),
    FIELD(tg_attempt, "exit_words", TEXT, outcome.exit.words),
    FIELD(tg_attempt, "fault_pid", INT64, outcome.fault.pid),
    FIELD(tg_attempt, "fault_thread", INT64, outcome.fault.thread),
    FIELD(tg_attempt, "fault_code", INT64, outcome.fault.code),
    FIELD(tg_attempt, "fault_address", HEX, outcome.fault.address),
    FIELD(tg_attempt, "fault_module", TEXT, outcome.fault.module),
    FIELD(tg_attempt, "fault_offset", HEX, outcome.fault.offset),
    FIELD(tg_attempt, "fault_core", INT32, outcome.fault.core),
    FIELD(tg_attempt, "fault_sent", INT32, outcome.fault.sent),
    FIELD(tg_attempt, "exception", TEXT, outcome.exception),
    FIELD(tg_attempt, "relay", TEXT, outcome.relay),
    FIELD(tg_attempt, "place", TEXT, outcome.place),
    FIELD(tg_attempt, "saving", TEXT, outcome.saving),
    FIELD(tg_attempt, "save_error", TEXT, outcome.save_error),
    FIELD(tg_attempt, "disk_full", FLAG, outcome.disk_full),
    FIELD(tg_attempt, "lost_drive", TEXT, outcome.lost_drive),
    FIELD(tg_attempt, "silent_seconds", REAL, outcome.silent_seconds),
    FIELD(tg_attempt, "stuck", TEXT, outcome.stuck),
    CHOOSE(tg_attempt, "hang", outcome.chain.kind, tg_chain_kind_name),
    FIELD(tg_attempt, "chain", TEXT, outcome.chain.lines),
    FIELD(tg_attempt, "dump", TEXT, outcome.dump),
    FIELD(tg_attempt, "diverged", FLAG, outcome.diverged),
    FIELD(tg_attempt, "rehearsed", FLAG, outcome.rehearsed),
    FIELD(tg_attempt, "nan_origin", TEXT, outcome.nan_origin),
    CHOOSE(tg_attempt, "blame", outcome.blame.kind, tg_blame_kind_name),
    FIELD(tg_attempt, "blame_rank", INT32, outcome.blame.rank),
    FIELD(tg_attempt, "blame_time", REAL, outcome.blame.time),
    FIELD(tg_attempt, "blame_exit_code", INT64, outcome.blame.exit_code),
    FIELD(tg_attempt, "blame_words", TEXT, outcome.blame.words),
    GAUGE("memory", TG_GAUGE_MEMORY),
    GAUGE("commit", TG_GAUGE_COMMIT),
    GAUGE("group_memory", TG_GAUGE_GROUP_MEMORY),
    GAUGE("process_memory", TG_GAUGE_PROCESS_MEMORY),
    GAUGE("shared_memory", TG_GAUGE_SHARED_MEMORY),
    GAUGE("disk", TG_GAUGE_DISK),
    GAUGE("files", TG_GAUGE_FILES),
    GAUGE("gpu_memory", TG_GAUGE_GPU_MEMORY),
    LEAK("leak_", outcome.readings.leak),
    READING(oom_counted, FLAG),
    READING(oom_in_group, FLAG),
    READING(oom_kills, INT64),
    READING(oom_seconds, REAL),
    READING(refused, TEXT),
    READING(refused_seconds, REAL),
    READING(refused_step, INT64),
    READING(loss_is_nan, FLAG),
    READING(nan_step, INT64),
    READING(gpu, TEXT),
    READING(gpu_left_bytes, INT64),
    READING(gpu_left_pid, INT64),
    READING(gpu_ecc_errors, INT64),
    READING(gpu_celsius, INT32),
    READING(gpu_throttled, FLAG),
    READING(gpu_lost, FLAG),
    READING(gpu_silent, FLAG),
    READING(cpu, TEXT),
    READING(system_log, TEXT),
    READING(repeats, INT32),
    READING(core_share, REAL),
    READING(core_odds, REAL),
    FIELD(tg_attempt, "silence_start", REAL, silences[TG_PHASE_START]),
    FIELD(tg_attempt, "silence_data", REAL, silences[TG_PHASE_DATA]),
    FIELD(tg_attempt, "silence_step", REAL, silences[TG_PHASE_STEP]),
    FIELD(tg_attempt, "silence_between", REAL, silences[TG_PHASE_BETWEEN]),
    FIELD(tg_attempt, "silence_evaluate", REAL, silences[TG_PHASE_EVALUATE]),
    FIELD(tg_attempt, "silence_save", REAL, silences[TG_PHASE_SAVE]),
    FIELD(tg_attempt, "silence_exit", REAL, silences[TG_PHASE_EXIT]),
    FIELD(tg_attempt, "operation", TEXT, reproduction.operation),
    FIELD(tg_attempt, "operation_error", TEXT, reproduction.error),
    FIELD(tg_attempt, "operation_line", TEXT, reproduction.line),
    FIELD(tg_attempt, "operation_gpu_used", INT64, reproduction.memory.used),
    FIELD(tg_attempt, "operation_gpu_limit", INT64, reproduction.memory.limit),
    FIELD(tg_attempt, "reproducer_hash", HEX, reproduction.script),
    ALONE("reproducer", alone),
    ALONE("reproducer_twin", on_twin),
    FIELD(tg_attempt, "node", INT32, node),
    FIELD(tg_attempt, "host", TEXT, host),
    FIELD(tg_attempt, "node_blamed", FLAG, node_blamed),
    FIELD(tg_attempt, "node_lost", FLAG, node_lost),
    FIELD(tg_attempt, "elsewhere", FLAG, elsewhere),
    FIELD(tg_attempt, "pytorch", FLAG, is_pytorch),
    FIELD(tg_attempt, "unkept", TEXT, unkept),
    FIELD(tg_attempt, "fingerprint", HEX, fingerprint),
    FIELD(tg_attempt, "lost_seconds", REAL, lost_seconds),
    {0},
};

static const tg_field end_fields[] = {
    CHOOSE(tg_history, "state", state, tg_run_state_name),
    FIELD(tg_history, "exit_code", INT64, exit_code),
    FIELD(tg_history, "reason", TEXT, reason),
    FIELD(tg_history, "stopped_by_user", FLAG, stopped_by_user),
    FIELD(tg_history, "snapshot", TEXT, weights.snapshot),
    FIELD(tg_history, "snapshot_step", INT64, weights.snapshot_step),
    FIELD(tg_history, "checkpoint", TEXT, weights.checkpoint),
    FIELD(tg_history, "checkpoint_step", INT64, weights.checkpoint_step),
    {0},
};

static const tg_field outlook_fields[] = {
    FIELD(tg_history, "known", FLAG, outlook.is_known),
    FIELD(tg_history, "has_resume_point", FLAG, outlook.has_point),
    CHOOSE(tg_history, "route", outlook.route, tg_route_name),
    CHOOSE(tg_history, "resume", outlook.resume, tg_resume_name),
    FIELD(tg_history, "step", STEP, outlook.step),
    FIELD(tg_history, "detail", TEXT, outlook.detail),
    CHOOSE(tg_history, "ours", ways.ours, tg_resume_name),
    FIELD(tg_history, "ours_detail", TEXT, ways.detail),
    FIELD(tg_history, "option", TEXT, ways.option),
    FIELD(tg_history, "option_command", TEXT, ways.command),
    FIELD(tg_history, "can_load", FLAG, ways.can_load),
    FIELD(tg_history, "warned", FLAG, ways.has_warned),
    {0},
};

static const tg_field remedy_fields[] = {
    FIELD(tg_remedy_trial, "trial", INT32, number),
    FIELD(tg_remedy_trial, "name", TEXT, name),
    FIELD(tg_remedy_trial, "argument", TEXT, argument),
    CHOOSE(tg_remedy_trial, "state", state, tg_trial_state_name),
    CHOOSE(tg_remedy_trial, "effect", effect, tg_effect_name),
    FIELD(tg_remedy_trial, "detail", TEXT, detail),
    FIELD(tg_remedy_trial, "against_attempt", INT32, against),
    FIELD(tg_remedy_trial, "first_attempt", INT32, first),
    FIELD(tg_remedy_trial, "last_attempt", INT32, last),
    FIELD(tg_remedy_trial, "moves", FLAG, moves),
    FIELD(tg_remedy_trial, "gap_steps", INT64, gap_steps),
    FIELD(tg_remedy_trial, "gap_seconds", REAL, gap_seconds),
    {0},
};

static const tg_field platform_fields[] = {
    FIELD(tg_attempt, "release", TEXT, platform.release),
    FIELD(tg_attempt, "system", TEXT, platform.system),
    FIELD(tg_attempt, "cpu", TEXT, platform.cpu),
    FIELD(tg_attempt, "memory", INT64, platform.memory),
    FIELD(tg_attempt, "gpus", TEXT, platform.gpus),
    FIELD(tg_attempt, "driver", TEXT, platform.driver),
    FIELD(tg_attempt, "software", TEXT, platform.software),
    FIELD(tg_attempt, "host", TEXT, platform.host),
    FIELD(tg_attempt, "user", TEXT, platform.user),
    FIELD(tg_attempt, "home", TEXT, platform.home),
    {0},
};

static const tg_field requeue_fields[] = {
    FIELD(tg_requeue, "job", TEXT, job),
    CHOOSE(tg_requeue, "cause", cause, tg_requeue_cause_name),
    FIELD(tg_requeue, "ours", FLAG, ours),
    FIELD(tg_requeue, "saved_step", STEP, saved_step),
    FIELD(tg_requeue, "saved_generation", INT64, saved_serial),
    {0},
};

static const struct {
    const char *name;
    enum { OF_RUN, OF_ATTEMPT, OF_PROBE, OF_TRIAL, OF_REQUEUE } owner;
    const tg_field *fields;
} kinds[TG_RECORD_COUNT] = {
    [TG_RECORD_RUN] = {"run", OF_RUN, run_fields},
    [TG_RECORD_ATTEMPT] = {"attempt", OF_ATTEMPT, attempt_fields},
    [TG_RECORD_PROGRESS] = {"progress", OF_ATTEMPT, progress_fields},
    [TG_RECORD_PROBE] = {"probe", OF_PROBE, probe_fields},
    [TG_RECORD_RESUME] = {"resume", OF_ATTEMPT, resume_fields},
    [TG_RECORD_NOTICE] = {"notice", OF_RUN, notice_fields},
    [TG_RECORD_OUTCOME] = {"outcome", OF_ATTEMPT, outcome_fields},
    [TG_RECORD_ENDING] = {"ending", OF_ATTEMPT, outcome_fields},
    [TG_RECORD_END] = {"end", OF_RUN, end_fields},
    [TG_RECORD_REMEDY] = {"remedy", OF_TRIAL, remedy_fields},
    [TG_RECORD_PLATFORM] = {"platform", OF_ATTEMPT, platform_fields},
    [TG_RECORD_REQUEUE] = {"requeue", OF_REQUEUE, requeue_fields},
    [TG_RECORD_OUTLOOK] = {"outlook", OF_RUN, outlook_fields},
    [TG_RECORD_LEAK] = {"leak", OF_ATTEMPT, leak_fields},
    [TG_RECORD_JUMP] = {"jump", OF_ATTEMPT, jump_fields},
};

static bool has_outcome(tg_record_kind kind) {
    return kinds[kind].fields == outcome_fields;
}

static json_t *write_offers(const tg_attempt *attempt) {
    json_t *offers = json_object();
    for (int i = 0; i < attempt->offer_count; i++)
        json_object_set_new(offers, attempt->offers[i].name, json_string(attempt->offers[i].argument));
    return offers;
}

static void read_offers(json_t *offers, tg_attempt *attempt) {
    for (void *at = json_object_iter(offers); at; at = json_object_iter_next(offers, at))
        tg_attempt_offer(attempt, json_object_iter_key(at), json_string_value(json_object_iter_value(at)));
}

/* A trial whose records a full disk cost leaves a gap, which counts as no remedy. */
static void keep_trial(tg_history *history, const tg_remedy_trial *trial, const json_t *verdict) {
    if (trial->number < 1 || trial->number > TG_TRIALS_MAX || trial->against < 0 ||
        trial->against > history->attempt_count)
        return;
    while (history->trial_count < trial->number)
        tg_history_add_trial(history, "", "")->state = TG_TRIAL_WITHDRAWN;
    history->trials[trial->number - 1] = *trial;
    history->changed_trial = trial->number;
    if (verdict && trial->against)
        tg_verdict_from_json(verdict, &history->attempts[trial->against - 1].verdict);
}

json_t *tg_record_write(const tg_history *history, tg_record_kind kind) {
    const tg_attempt *attempt = tg_history_last(history);
    const void *owner = kinds[kind].owner == OF_RUN       ? (const void *)history
                        : kinds[kind].owner == OF_ATTEMPT ? (const void *)attempt
                        : kinds[kind].owner == OF_REQUEUE
                            ? (const void *)&history->slurm.requeues[history->slurm.requeue_count - 1]
                        : kinds[kind].owner == OF_TRIAL
                            ? (const void *)&history->trials[history->changed_trial - 1]
                            : &history->probes[history->probe_count - 1];
    json_t *record = json_pack("{s:s, s:f, s:i}", "record", kinds[kind].name, "time", history->updated,
                               "attempt", history->attempt_count);
    if (kind == TG_RECORD_RUN) {
        json_object_set_new(record, "version", json_integer(TG_JOURNAL_VERSION));
        json_object_set_new(record, "release", json_string(TG_VERSION));
        tg_settings_write(record, &history->settings);
    }
    tg_fields_write(record, kinds[kind].fields, owner);
    if (kind == TG_RECORD_PROGRESS || has_outcome(kind))
        tg_journal_write_ranks(record, &attempt->ranks, has_outcome(kind));
    if (has_outcome(kind) && attempt->has_verdict)
        json_object_set_new(record, "verdict", tg_verdict_to_json(&attempt->verdict));
    if (has_outcome(kind) && attempt->offer_count)
        json_object_set_new(record, "offers", write_offers(attempt));
    const tg_remedy_trial *cure = kind == TG_RECORD_REMEDY ? owner : NULL;
    /* A cure changes the verdict that it answers, and a fence that fails takes that back. */
    if (cure && cure->against && (cure->state == TG_TRIAL_CURED || strcmp(cure->name, TG_FENCE_REMEDY) == 0))
        json_object_set_new(record, "verdict",
                            tg_verdict_to_json(&history->attempts[cure->against - 1].verdict));
    return record;
}

tg_record_kind tg_record_kind_of(const json_t *record) {
    const char *name = json_string_value(json_object_get(record, "record"));
    tg_record_kind kind = 0;
    while (kind < TG_RECORD_COUNT && (!name || strcmp(name, kinds[kind].name) != 0))
        kind++;
    return kind;
}

bool tg_record_apply(tg_history *history, const json_t *record) {
    tg_record_kind kind = tg_record_kind_of(record);
    if (kind == TG_RECORD_COUNT)
        return true;
    history->updated = json_number_value(json_object_get(record, "time"));
    history->started = history->started ? history->started : history->updated;

    /* A full disk can have cost whole records, so the attempt's number is trusted over the count
     * of starts. */
    json_int_t number = json_integer_value(json_object_get(record, "attempt"));
    if (number < history->attempt_count || number > history->attempt_count + 1000 ||
        (number == 0 && (kinds[kind].owner == OF_ATTEMPT || kinds[kind].owner == OF_PROBE)))
        return true;
    while (history->attempt_count < number) {
        if (!tg_history_add_attempt(history))
            return false;
        tg_history_last(history)->started = history->updated;
    }

    tg_attempt *attempt = tg_history_last(history);
    tg_probe probe = {.attempt = (int32_t)number};
    tg_remedy_trial trial = {0};
    int64_t saved_serial = attempt ? attempt->saved_serial : 0;
    tg_requeue requeue = {.time = history->updated, .attempt = (int32_t)number};
    void *owner = kinds[kind].owner == OF_RUN       ? (void *)history
                  : kinds[kind].owner == OF_ATTEMPT ? (void *)attempt
                  : kinds[kind].owner == OF_TRIAL   ? (void *)&trial
                  : kinds[kind].owner == OF_REQUEUE ? (void *)&requeue
                                                    : &probe;
    if (!tg_fields_read(record, kinds[kind].fields, owner) ||
        (kind == TG_RECORD_RUN && !tg_settings_read(record, &history->settings)))
        return false;
    if (kinds[kind].owner == OF_ATTEMPT)
        tg_journal_read_ranks(record, &attempt->ranks);
    if (attempt && !attempt->first_step_time && !attempt->outcome.ended &&
        (kind == TG_RECORD_PROBE || attempt->outcome.last_step != TG_NO_STEP))
        attempt->first_step_time = history->updated;
    if (attempt && attempt->saved_serial != saved_serial)
        attempt->saved_time = history->updated;
    if (kind == TG_RECORD_RUN) {
        history->state = TG_RUN_RUNNING;
        history->reason[0] = '\0';
        history->stopped_by_user = false;
        history->slurm.queued = false;
        history->weights = (tg_last_weights){0};
    } else if (kind == TG_RECORD_REQUEUE) {
        tg_slurm_add_requeue(&history->slurm, &requeue);
    } else if (kind == TG_RECORD_PROBE) {
        tg_history_add_probe(history, &probe);
    } else if (attempt && has_outcome(kind)) {
        attempt->has_verdict = tg_verdict_from_json(json_object_get(record, "verdict"), &attempt->verdict);
        read_offers(json_object_get(record, "offers"), attempt);
    } else if (kind == TG_RECORD_REMEDY) {
        keep_trial(history, &trial, json_object_get(record, "verdict"));
    }
    return true;
}
