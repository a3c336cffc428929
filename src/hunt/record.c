#include "hunt/record.h"

#include <string.h>

#include "base/fields.h"
#include "base/json.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/words.h"
#include "model/verdict_json.h"

static const tg_field trial_fields[] = {
    FIELD(tg_hunt_trial, "number", INT32, number),
    FIELD(tg_hunt_trial, "variant", INT32, variant),
    CHOOSE(tg_hunt_trial, "ended", ended, tg_ended_name),
    FIELD(tg_hunt_trial, "fingerprint", HEX, fingerprint),
    FIELD(tg_hunt_trial, "last_step", STEP, last_step),
    CHOOSE(tg_hunt_trial, "phase", phase, tg_phase_name),
    FIELD(tg_hunt_trial, "seconds", REAL, seconds),
    FIELD(tg_hunt_trial, "silent_seconds", REAL, silent_seconds),
    FIELD(tg_hunt_trial, "limit_given", FLAG, limit_given),
    FIELD(tg_hunt_trial, "remedy_idle", FLAG, remedy_idle),
    {0},
};

static const tg_field failure_fields[] = {
    FIELD(tg_hunt_failure, "fingerprint", HEX, fingerprint),
    FIELD(tg_hunt_failure, "summary", LINE, summary),
    FIELD(tg_hunt_failure, "verdict_of", INT32, trial),
    {0},
};

static json_t *write_count(tg_count count) {
    tg_interval interval = tg_statistics_interval(count);
    return json_pack("{s:i, s:i, s:o, s:[f,f]}", "runs", count.runs, "failed", count.failed, "rate",
                     count.runs ? json_real((double)count.failed / count.runs) : json_null(), "interval",
                     interval.low, interval.high);
}

static json_t *write_comparison(const tg_hunt_comparison *comparison, int variant) {
    static const char *const names[] = {"undecided", "lower", "higher"};
    return json_pack("{s:s, s:s, s:f, s:f, s:o}", "against", variant ? "baseline" : "earlier", "difference",
                     names[comparison->difference], "p", comparison->p, "adjusted_p", comparison->adjusted_p,
                     "runs_needed",
                     comparison->runs_needed ? json_integer(comparison->runs_needed) : json_null());
}

static json_t *write_variants(const tg_hunt *hunt) {
    tg_hunt_comparison comparisons[TG_HUNT_VARIANTS];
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
        json_t *json =
            json_pack("{s:o, s:o}", "trials", numbers, "verdict", tg_verdict_to_json(&failure->verdict));
        json_array_append_new(list, tg_fields_write(json, failure_fields, failure));
    }
    return list;
}

static json_t *write_trial(const tg_hunt_trial *trial, const tg_hunt_pace *pace) {
    json_t *silences = json_object();
    for (tg_phase phase = 0; phase < TG_PHASE_COUNT; phase++)
        if (trial->silences[phase] > 0)
            json_object_set_new(silences, tg_phase_name(phase), json_real(trial->silences[phase]));
    json_t *json = tg_fields_write(json_object(), trial_fields, trial);
    json_object_set_new(json, "undecided", json_boolean(tg_hunt_is_undecided(pace, trial)));
    json_object_set_new(json, "silences", silences);
    if (!trial->fingerprint)
        json_object_set_new(json, "fingerprint", json_null());
    return json;
}

json_t *tg_hunt_to_json(const tg_hunt *hunt, const char *folder) {
    tg_hunt_pace pace = tg_hunt_learn(hunt);
    json_t *trials = json_array();
    for (int i = 0; i < hunt->trial_count; i++)
        json_array_append_new(trials, write_trial(&hunt->trials[i], &pace));
    return json_pack("{s:i, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "version", TG_HUNT_VERSION,
                     "state", tg_run_state_name(hunt->state), "reason", tg_json_text_or_null(hunt->reason),
                     "folder", tg_json_text(folder), "command", tg_json_words(hunt->settings.command),
                     "working_folder", tg_json_text(hunt->settings.working_folder), "earlier",
                     hunt->earlier.runs ? write_count(hunt->earlier) : json_null(), "shared_checkpoint",
                     tg_json_text_or_null(hunt->shared), "variants", write_variants(hunt), "failures",
                     write_failures(hunt, &pace), "trials", trials);
}

static double read_number(const json_t *object, const char *name) {
    return json_number_value(json_object_get(object, name));
}

static bool read_trial(tg_hunt *hunt, const json_t *stored) {
    tg_hunt_trial trial = {.last_step = TG_NO_STEP};
    tg_fields_read(stored, trial_fields, &trial);
    for (tg_phase phase = 0; phase < TG_PHASE_COUNT; phase++)
        trial.silences[phase] = read_number(json_object_get(stored, "silences"), tg_phase_name(phase));
    return trial.number >= 1 && trial.number <= 1e9 && trial.variant >= 0 &&
           trial.variant < hunt->variant_count && trial.ended != TG_ENDED_NOT_YET &&
           trial.ended != TG_ENDED_INTERRUPTED && tg_hunt_add_trial(hunt, &trial);
}

static bool read_failure(tg_hunt *hunt, const json_t *stored) {
    tg_hunt_failure failure = {0};
    return tg_fields_read(stored, failure_fields, &failure) &&
           tg_verdict_from_json(json_object_get(stored, "verdict"), &failure.verdict) &&
           tg_hunt_add_failure(hunt, &failure);
}

static bool is_same_command(const json_t *stored, char *const *command) {
    char **words = NULL;
    for (size_t i = 0; i < json_array_size(stored); i++)
        tg_words_add(&words, "%s", tg_json_string(json_array_get(stored, i)));
    tg_secrets_mask_alike(&words, command);
    json_t *theirs = tg_json_words(words), *ours = tg_json_words(command);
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
    char here[TG_PATH_MAX];
    TG_COPY_CLEAN(here, hunt->settings.working_folder);
    if (strcmp(tg_json_member(stored, "working_folder"), here) != 0)
        return tg_fail(error, TG_ERROR_EXISTS, "that hunt was started in %s",
                       tg_json_member(stored, "working_folder"));
    bool ok = json_array_size(variants) == (size_t)hunt->variant_count;
    for (int i = 0; ok && i < hunt->variant_count; i++)
        ok = strcmp(tg_json_member(json_array_get(variants, (size_t)i), "name"), hunt->variants[i].name) == 0;
    if (!ok)
        return tg_fail(error, TG_ERROR_EXISTS,
                       "that hunt has other variants; give the same ones in the same order");
    ok = json_array_size(trials) <= (size_t)hunt->variant_count * TG_STATISTICS_MOST_RUNS;
    for (size_t i = 0; ok && i < json_array_size(trials); i++)
        ok = read_trial(hunt, json_array_get(trials, i));
    for (size_t i = 0; ok && i < json_array_size(failures); i++)
        ok = read_failure(hunt, json_array_get(failures, i));
    TG_FORMAT(hunt->shared, "%s", tg_json_member(stored, "shared_checkpoint"));
    return ok || tg_fail(error, TG_ERROR_OTHER, "it is damaged");
}
