#include "recover/conditions.h"

#include <string.h>

#include "base/text.h"

typedef enum { NO, YES, MEANINGLESS } truth;

typedef struct {
    const char *remedy;
    const tg_attempt *attempt;
    bool repeated;
} subject;

static const char *after(const char *word, const char *prefix) {
    return tg_text_starts_with(word, prefix) ? word + strlen(prefix) : NULL;
}

/* "library.cudnn", or "library." for any of those. */
static bool names(const char *word, tg_cause cause) {
    const char *rest = after(tg_cause_name(cause), word);
    return rest && (!*rest || (*word && rest[-1] == '.'));
}

static truth has_cause(const tg_verdict *verdict, const char *word, bool or_alternative) {
    bool known = false, found = names(word, verdict->cause);
    for (int cause = 0; cause < TG_CAUSE_COUNT; cause++)
        known |= names(word, (tg_cause)cause);
    for (int i = 0; or_alternative && i < verdict->alternative_count; i++)
        found |= names(word, verdict->alternatives[i].cause);
    return !known ? MEANINGLESS : found ? YES : NO;
}

static bool says(const tg_attempt *attempt, const char *words) {
    const tg_outcome *outcome = &attempt->outcome;
    return strstr(outcome->exception, words) || strstr(outcome->stuck, words) ||
           strstr(outcome->fault.module, words) || strstr(attempt->verdict.evidence[0].text, words);
}

static truth judge_word(const subject *of, const char *word) {
    const tg_attempt *attempt = of->attempt;
    const tg_outcome *outcome = &attempt->outcome;
    const struct {
        const char *word;
        bool holds;
    } facts[] = {
        {"crash", outcome->ended == TG_ENDED_CRASH},
        {"hang", outcome->ended == TG_ENDED_HANG},
        {"fault", outcome->exit.kind == TG_EXIT_FAULT || outcome->fault.pid},
        {"saving", tg_outcome_was_saving(outcome)},
        {"pytorch", attempt->is_pytorch},
        {"sure", attempt->verdict.confidence >= TG_LIKELY},
        {"repeated", of->repeated},
        {"offered", tg_attempt_find_offer(attempt, of->remedy) != NULL},
    };
    for (size_t i = 0; i < TG_COUNT(facts); i++)
        if (strcmp(word, facts[i].word) == 0)
            return facts[i].holds ? YES : NO;
    const char *rest;
    if ((rest = after(word, "says:")))
        return says(attempt, rest) ? YES : NO;
    if ((rest = after(word, "on:")))
        return strcmp(rest, TG_SYSTEM) == 0 ? YES : NO;
    rest = after(word, "maybe:");
    return has_cause(&attempt->verdict, rest ? rest : word, rest != NULL);
}

static truth judge_line(const subject *of, const char *line) {
    bool all = true, any = false;
    for (size_t length; *line; line += length + strspn(line + length, " |")) {
        char word[80];
        length = strcspn(line, " |");
        TG_FORMAT(word, "%.*s", (int)length, line);
        bool negated = word[0] == '!';
        truth answer = judge_word(of, word + negated);
        if (answer == MEANINGLESS)
            return answer;
        any |= (answer == YES) != negated;
        if (line[length] != '|') {
            all &= any;
            any = false;
        }
    }
    return all ? YES : NO;
}

bool tg_conditions_hold(const char *const *lines, const tg_remedy *remedy, const tg_attempt *attempt,
                        bool repeated) {
    for (; *lines; lines++)
        if (judge_line(&(subject){remedy->name, attempt, repeated}, *lines) == YES)
            return true;
    return false;
}

bool tg_conditions_are_known(const char *line) {
    static tg_attempt blank;
    return judge_line(&(subject){"", &blank, false}, line) != MEANINGLESS;
}
