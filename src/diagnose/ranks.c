/* What the blame on a rank means for the findings. */
#include <string.h>

#include "diagnose/findings.h"

static bool is_tagged_as_echo(const tg_rule *rule) {
    return tg_rule_has_tag(rule, "lost-peer") || tg_rule_has_tag(rule, "awaited-peer") ||
           tg_rule_has_tag(rule, "launcher");
}

/* One line matches several rules: "RuntimeError: Connection closed by peer" is also an exception. */
static bool is_echo(const tg_findings *findings, const tg_finding *finding) {
    if (finding->rule->role > TG_ROLE_EXCEPTION)
        return false;
    for (const tg_finding *other = findings->all; other < findings->all + findings->count; other++)
        if (is_tagged_as_echo(other->rule) &&
            (other == finding || (other->event.line == finding->event.line && other->event.line)))
            return true;
    return false;
}

static bool is_anothers(const tg_finding *finding, const tg_outcome *outcome) {
    if (finding->event.rank != TG_NO_RANK)
        return outcome->blame.rank != TG_NO_RANK && finding->event.rank != outcome->blame.rank;
    /* Launchers report the signals that they themselves sent. We know how the rank ended, and of what. */
    if (tg_weigh_favourite(finding->rule) == TG_CAUSE_EXTERNAL_SIGNAL ||
        tg_rule_has_tag(finding->rule, "kill"))
        return outcome->blame.exit_code || outcome->ended == TG_ENDED_HANG;
    char start[48];
    TG_FORMAT(start, "%s", outcome->exception);
    return finding->rule->role == TG_ROLE_EXCEPTION && !strstr(finding->event.quote, start);
}

void tg_observe_set_aside_echoes(tg_findings *findings, const tg_outcome *outcome) {
    if (outcome->blame.kind == TG_BLAME_NONE || outcome->blame.kind == TG_BLAME_ECHO)
        return;
    bool dropped[TG_FINDINGS_MAX];
    int count = findings->count;
    for (int i = 0; i < count; i++)
        dropped[i] = tg_rule_is_failure(findings->all[i].rule) &&
                     (is_echo(findings, &findings->all[i]) || is_anothers(&findings->all[i], outcome));
    findings->count = 0;
    for (int i = 0; i < count; i++)
        if (!dropped[i])
            findings->all[findings->count++] = findings->all[i];
}

int tg_observe_rank(const tg_findings *findings, const tg_outcome *outcome, const tg_finding *initiating) {
    if (outcome && outcome->blame.kind != TG_BLAME_NONE)
        return tg_blame_rank(&outcome->blame);
    return is_echo(findings, initiating) ? TG_NO_RANK : initiating->event.rank;
}
