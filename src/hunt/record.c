#include "hunt/record.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/words.h"
#include "model/verdict_json.h"

static json_t *write_words(char *const *words) {
    json_t *list = json_array();
    for (; words && *words; words++)
        json_array_append_new(list, tg_json_text(*words));
    return list;
}

static json_t *write_fingerprint(uint64_t fingerprint) {
    return fingerprint ? json_sprintf("0x%llx", (unsigned long long)fingerprint) : json_null();
}

static json_t *write_count(tg_count count) {
    tg_interval interval = tg_statistics_interval(count);
    return json_pack("{s:i, s:i, s:o, s:[f,f]}", "runs", count.runs, "failed", count.failed, "rate",
                     count.runs ? json_real((double)count.failed / count.runs) : json_null(), "interval",
                     interval.low, interval.high);
}

static json_t *write_comparison(const tg_comparison *comparison, int variant) {
    static const char *const names[] = {"undecided", "lower", "higher"};
    return json_pack("{s:s, s:s, s:f, s:f, s:o}", "against", variant ? "baseline" : "earlier", "difference",
                     names[comparison->difference], "p", comparison->p, "adjusted_p", comparison->adjusted_p,
                     "runs_needed",
                     comparison->runs_needed ? json_integer(comparison->runs_needed) : json_null());
}

static json_t *write_variants(const tg_hunt *hunt) {
    tg_comparison comparisons[TG_HUNT_VARIANTS];
    tg_hunt_compare(hunt, comparisons);
    json_t *list = json_array();
    for (int i = 0; i < hunt->variant_count; i++) {
        tg_hunt_tally tally = tg_hunt_count(hunt, i);
        json_t *variant = json_pack("{s:s}", "name", hunt->variants[i].name);
        json_object_update_new(variant, write_count(tally.count));
        json_object_update_new(
            variant, json_pack("{s:i, s:i, s:o}", "undecided", tally.undecided, "remedy_idle",
                               tally.remedy_idle, "comparison",
                               i || hunt->earlier.runs ? write_comparison(&comparisons[i], i) : json_null()));
        json_array_append_new(list, variant);
    }
    return list;
}

static json_t *write_failures(const tg_hunt *hunt, const tg_hunt_pace *pace) {
    json_t *list = json_array();
    for (int i = 0; i < hunt->failure_count; i++) {
        const tg_hunt_failure *failure = &hunt->failures[i];
        json_t *numbers = json_array();
        for (const tg_hunt_trial *trial = hunt->trials; trial < hunt->trials + hunt->trial_count; trial++)
            if (trial->fingerprint == failure->fingerprint && tg_hunt_has_failed(pace, trial))
                json_array_append_new(numbers, json_integer(trial->number));
        json_array_append_new(list,
                              json_pack("{s:o, s:o, s:o, s:i, s:o}", "fingerprint",
                                        write_fingerprint(failure->fingerprint), "summary",
                                        tg_json_text(failure->summary), "trials", numbers, "verdict_of",
                                        failure->trial, "verdict", tg_verdict_to_json(&failure->verdict)));
    }
    return list;
}

static json_t *write_trial(const tg_hunt_trial *trial, const tg_hunt_pace *pace) {
    json_t *silences = json_object();
    for (tg_phase phase = 0; phase < TG_PHASE_COUNT; phase++)
        if (trial->silences[phase] > 0)
            json_object_set_new(silences, tg_phase_name(phase), json_real(trial->silences[phase]));
    return json_pack(
        "{s:i, s:i, s:s, s:b, s:o, s:o, s:s, s:f, s:f, s:o, s:b, s:b}", "number", trial->number, "variant",
        trial->variant, "ended", tg_ended_name(trial->ended), "undecided", tg_hunt_is_undecided(pace, trial),
        "fingerprint", write_fingerprint(trial->fingerprint), "last_step",
        trial->last_step == TG_NO_STEP ? json_null() : json_integer(trial->last_step), "phase",
        tg_phase_name(trial->phase), "seconds", trial->seconds, "silent_seconds", trial->silent_seconds,
        "silences", silences, "limit_given", trial->limit_given, "remedy_idle", trial->remedy_idle);
}

json_t *tg_hunt_to_json(const tg_hunt *hunt, const char *folder) {
    tg_hunt_pace pace = tg_hunt_learn(hunt);
    json_t *trials = json_array();
    for (int i = 0; i < hunt->trial_count; i++)
        json_array_append_new(trials, write_trial(&hunt->trials[i], &pace));
    return json_pack("{s:i, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "version", TG_HUNT_VERSION,
                     "state", tg_run_state_name(hunt->state), "reason",
                     hunt->reason[0] ? tg_json_text(hunt->reason) : json_null(), "folder",
                     tg_json_text(folder), "command", write_words(hunt->settings.command), "working_folder",
                     tg_json_text(hunt->settings.working_folder), "earlier",
                     hunt->earlier.runs ? write_count(hunt->earlier) : json_null(), "shared_checkpoint",
                     hunt->shared[0] ? tg_json_text(hunt->shared) : json_null(), "variants",
                     write_variants(hunt), "failures", write_failures(hunt, &pace), "trials", trials);
}

static const char *read_text(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

static double read_number(const json_t *object, const char *name) {
    return json_number_value(json_object_get(object, name));
}

static bool read_trial(tg_hunt *hunt, const json_t *stored) {
    const json_t *step = json_object_get(stored, "last_step");
    tg_hunt_trial trial = {.last_step = json_is_integer(step) ? json_integer_value(step) : TG_NO_STEP,
                           .seconds = read_number(stored, "seconds"),
                           .silent_seconds = read_number(stored, "silent_seconds"),
                           .limit_given = json_is_true(json_object_get(stored, "limit_given")),
                           .remedy_idle = json_is_true(json_object_get(stored, "remedy_idle")),
                           .fingerprint = strtoull(read_text(stored, "fingerprint"), NULL, 16)};
    double number = read_number(stored, "number"), variant = read_number(stored, "variant");
    if (number < 1 || number > 1e9 || variant < 0 || variant >= hunt->variant_count)
        return false;
    trial.number = (int)number;
    trial.variant = (int)variant;
    for (tg_ended ended = TG_ENDED_FINISHED; ended <= TG_ENDED_HANG; ended++)
        if (strcmp(read_text(stored, "ended"), tg_ended_name(ended)) == 0)
            trial.ended = ended;
    for (tg_phase phase = 0; phase < TG_PHASE_COUNT; phase++) {
        trial.silences[phase] = read_number(json_object_get(stored, "silences"), tg_phase_name(phase));
        if (strcmp(read_text(stored, "phase"), tg_phase_name(phase)) == 0)
            trial.phase = phase;
    }
    return trial.ended != TG_ENDED_NOT_YET && tg_hunt_add_trial(hunt, &trial);
}

static bool read_failure(tg_hunt *hunt, const json_t *stored) {
    tg_hunt_failure failure = {.fingerprint = strtoull(read_text(stored, "fingerprint"), NULL, 16),
                               .trial = (int)fmin(fmax(read_number(stored, "verdict_of"), 0), 1e9)};
    TG_FORMAT(failure.summary, "%s", read_text(stored, "summary"));
    return tg_verdict_from_json(json_object_get(stored, "verdict"), &failure.verdict) &&
           tg_hunt_add_failure(hunt, &failure);
}

/* Releases `ours`. */
static bool is_same(const json_t *stored, const char *name, json_t *ours) {
    bool same = json_equal(json_object_get(stored, name), ours);
    json_decref(ours);
    return same;
}

static bool is_same_command(const json_t *stored, char *const *command) {
    char **words = NULL;
    for (size_t i = 0; i < json_array_size(stored); i++) {
        const char *word = json_string_value(json_array_get(stored, i));
        tg_words_add(&words, "%s", word ? word : "");
    }
    tg_secrets_mask_alike(&words, command);
    json_t *theirs = write_words(words), *ours = write_words(command);
    bool same = json_equal(theirs, ours);
    json_decref(theirs);
    json_decref(ours);
    tg_words_free(&words);
    return same;
}

bool tg_hunt_from_json(tg_hunt *hunt, const json_t *stored, tg_error *error) {
    const json_t *variants = json_object_get(stored, "variants"), *trials = json_object_get(stored, "trials"),
                 *failures = json_object_get(stored, "failures");
    if (read_number(stored, "version") != TG_HUNT_VERSION || !json_is_array(trials))
        return tg_fail(error, TG_ERROR_OTHER, "it is no hunt that this release can read");
    if (!json_array_size(trials))
        return true;
    if (!is_same_command(json_object_get(stored, "command"), hunt->settings.command))
        return tg_fail(error, TG_ERROR_EXISTS, "it is a hunt of another command; name a new folder");
    if (!is_same(stored, "working_folder", tg_json_text(hunt->settings.working_folder)))
        return tg_fail(error, TG_ERROR_EXISTS, "that hunt was started in %s",
                       read_text(stored, "working_folder"));
    bool ok = json_array_size(variants) == (size_t)hunt->variant_count;
    for (int i = 0; ok && i < hunt->variant_count; i++)
        ok = strcmp(read_text(json_array_get(variants, (size_t)i), "name"), hunt->variants[i].name) == 0;
    if (!ok)
        return tg_fail(error, TG_ERROR_EXISTS,
                       "that hunt has other variants; give the same ones in the same order");
    ok = json_array_size(trials) <= (size_t)hunt->variant_count * TG_STATISTICS_MOST_RUNS;
    for (size_t i = 0; ok && i < json_array_size(trials); i++)
        ok = read_trial(hunt, json_array_get(trials, i));
    for (size_t i = 0; ok && i < json_array_size(failures); i++)
        ok = read_failure(hunt, json_array_get(failures, i));
    TG_FORMAT(hunt->shared, "%s", read_text(stored, "shared_checkpoint"));
    return ok || tg_fail(error, TG_ERROR_OTHER, "it is damaged");
}
