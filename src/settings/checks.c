/* What the options of `run` may be, whichever source they come from. */
#include <stdlib.h>
#include <string.h>

#include "base/secrets.h"
#include "base/words.h"
#include "rules/remedies.h"
#include "settings/table.h"

#define REFUSE(...) tg_fail(error, TG_ERROR_OTHER, __VA_ARGS__)

static bool check_numbers(const tg_settings *given, tg_error *error) {
    TG_EACH_OPTION (option, tg_supervision_table) {
        double number = option->positive ? *option->positive : option->count ? *option->count : 0;
        if (option->least && number < option->least && *tg_option_source(option))
            return REFUSE("%s takes %.0f or more", option->name, option->least);
        if (option->most && number > option->most)
            return REFUSE("%s takes %s at most", option->name, tg_text_count((int64_t)option->most).text);
    }
    return given->snapshots.off + (given->snapshots.every > 0) + (given->snapshots.percent > 0) <= 1 ||
           REFUSE("give only one of --snapshot-budget, --snapshot-every and --no-snapshots");
}

static const tg_remedy *find_remedy(const char *option, const char *name, tg_error *error) {
    const tg_remedy *remedy = tg_remedy_find(name);
    if (!remedy)
        REFUSE("%s: there is no remedy '%s'; `trainguard remedies` lists them", option, name);
    return remedy;
}

bool tg_supervision_check_preset(const char *option, const char *word, tg_error *error) {
    tg_offer preset;
    if (!tg_offer_parse(&preset, word))
        return REFUSE("%s takes NAME or NAME=ARGUMENT, with no blanks and an argument of under %d bytes",
                      option, TG_REMEDY_ARGUMENT);
    const tg_remedy *remedy = find_remedy(option, preset.name, error);
    if (!remedy)
        return false;
    if (remedy->by == TG_BY_ACTION)
        return REFUSE("%s: %s is done when it is needed, and cannot be preset", option, word);
    return !tg_remedy_needs_argument(remedy) || preset.argument[0] ||
           REFUSE("%s: %s needs an argument, as %s=ARGUMENT; see `trainguard remedies`", option, preset.name,
                  preset.name);
}

static bool lists_remedy(char *const *words, const char *word) {
    size_t length = strcspn(word, "=");
    for (; words && *words; words++)
        if (strcspn(*words, "=") == length && strncmp(*words, word, length) == 0)
            return true;
    return false;
}

void tg_supervision_drop_remedies(char **list, char *const *others) {
    if (!list)
        return;
    char **kept = list;
    for (; *list; list++)
        if (lists_remedy(others, *list))
            free(*list);
        else
            *kept++ = *list;
    *kept = NULL;
}

static bool check_remedies(const tg_settings *given, tg_error *error) {
    for (char **word = given->with_remedies; word && *word; word++)
        if (!tg_supervision_check_preset("--with-remedy", *word, error))
            return false;
    for (char **word = given->without_remedies; word && *word; word++) {
        if (!find_remedy("--without-remedy", *word, error))
            return false;
        if (lists_remedy(given->with_remedies, *word))
            return REFUSE("%s is given to both --with-remedy and --without-remedy", *word);
    }
    return true;
}

static bool check_resume_with(const char *line, tg_error *error) {
    char **words = NULL, **masked = NULL;
    bool has_secret = false;
    bool ok = (tg_words_split(&words, line, error) || tg_error_context(error, "--resume-with")) &&
              (words || REFUSE("--resume-with is empty"));
    if (ok && tg_secrets_mask(&masked, words, &has_secret) && has_secret)
        ok = REFUSE("--resume-with is stored, so it may hold no password or token: put that in the command "
                    "or a variable");
    tg_words_free(&masked);
    tg_words_free(&words);
    return ok;
}

/* Handed to the command as they are, these would fail without a sign, perhaps at night. */
static bool check_on_event(const char *line, tg_error *error) {
    static const char *const operators[] = {"|", "||", "&&", ";", ">", ">>", "<", "2>&1"};
    char **words = NULL;
    bool ok = tg_words_split(&words, line, error) || tg_error_context(error, "--on-event");
    for (char **word = words; ok && word && *word; word++)
        for (size_t i = 0; ok && i < TG_COUNT(operators); i++)
            if (strcmp(*word, operators[i]) == 0)
                ok = REFUSE("--on-event: no shell reads it, so %s means nothing. Put the line in a script, "
                            "or after sh -c",
                            *word);
    tg_words_free(&words);
    return ok;
}

bool tg_supervision_check(tg_error *error) {
    const tg_supervision_options *options = &tg_supervision;
    return check_numbers(&options->settings, error) && check_remedies(&options->settings, error) &&
           (!options->resume_with || check_resume_with(options->resume_with, error)) &&
           (!options->on_event || check_on_event(options->on_event, error));
}
