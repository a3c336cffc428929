/* Puts the verdict together: the cause, how sure we are, and the evidence and advice to show. */
#include "diagnose/diagnose.h"

#include <stdlib.h>
#include <string.h>

#include "diagnose/findings.h"
#include "os/shell.h"
#include "rules/amend.h"

/* Shares of the belief. */
static const double CERTAIN = 0.93, LIKELY = 0.75, WORTH_NAMING = 0.05;

static void quote(tg_verdict *verdict, const tg_log_event *event, const char *meaning) {
    char buffer[sizeof verdict->evidence[0].text];
    tg_text text = TG_TEXT(buffer);
    tg_text_add(&text, "%s%s", event->earlier ? TG_EARLIER_PREFIX : "", event->quote);
    for (char *at = buffer; (at = strpbrk(at, "\n\t"));)
        *at = ' ';
    for (int i = 0; i < verdict->evidence_count; i++)
        if (verdict->evidence[i].line == event->line && strcmp(verdict->evidence[i].text, buffer) == 0)
            return;
    if (verdict->evidence_count == TG_VERDICT_EVIDENCE)
        return;
    int at = verdict->evidence_count++;
    verdict->evidence[at].line = event->line;
    memcpy(verdict->evidence[at].text, buffer, text.length + 1);
    text = TG_TEXT(verdict->evidence[at].meaning);
    if (strcmp(meaning, event->quote) != 0)
        tg_text_add(&text, "%s", meaning);
    if (at == 0 && event->place[0])
        tg_text_add(&text, " (at %s)", event->place);
    if (at == 0 && event->rank != TG_NO_RANK)
        tg_text_add(&text, " (first on rank %d)", event->rank);
}

/* What a rule concludes from other lines comes after those lines. */
static void cite(tg_verdict *verdict, const tg_findings *findings, const tg_finding *finding) {
    if (!finding->derived)
        quote(verdict, &finding->event, finding->rule->reason);
    for (int i = 0; i < finding->ground_count; i++) {
        const tg_finding *ground = &findings->all[finding->grounds[i]];
        if (ground->event.quote[0])
            quote(verdict, &ground->event, ground->rule->reason);
    }
    if (finding->derived)
        quote(verdict, &finding->event, finding->rule->reason);
}

static void add_alternative(tg_verdict *verdict, tg_cause cause) {
    for (int i = 0; i < verdict->alternative_count; i++)
        if (verdict->alternatives[i].cause == cause)
            return;
    if (cause == verdict->cause || cause == TG_CAUSE_UNKNOWN ||
        verdict->alternative_count == TG_VERDICT_ALTERNATIVES)
        return;
    verdict->alternatives[verdict->alternative_count++].cause = cause;
}

/* Returns the best cause that is left, and takes it out. */
static tg_cause take_best(double shares[TG_CAUSE_COUNT], double *share) {
    int best = 0;
    for (int cause = 1; cause < TG_CAUSE_COUNT; cause++)
        if (shares[cause] > shares[best])
            best = cause;
    *share = shares[best];
    shares[best] = 0;
    return (tg_cause)best;
}

/* Lower is cited first. */
enum { FOR_THE_CAUSE, ALSO_SEEN, FOR_THE_RUNNER_UP, NOT_CITED };

static int relevance(const tg_verdict *verdict, const tg_finding *finding, const tg_finding *initiating) {
    if (tg_rule_has_tag(finding->rule, "background"))
        return NOT_CITED;
    if (tg_weigh_supports(finding, initiating, verdict->cause))
        return FOR_THE_CAUSE;
    /* A machine always has something that is nearly full; that is worth telling only as a lead. */
    bool is_idle = tg_rule_has_tag(finding->rule, "reading") && verdict->cause != TG_CAUSE_UNKNOWN;
    bool observed = !is_idle && finding->event.line == 0 && finding->holds && !finding->derived &&
                    finding->rule->role != TG_ROLE_FACT && !finding->event.earlier;
    if ((observed && finding->rule->role != TG_ROLE_TRACE) ||
        (tg_finding_is_suspect(finding) && finding->rule->role > TG_ROLE_CASCADE))
        return ALSO_SEEN;
    if (verdict->alternative_count > 0 &&
        tg_weigh_supports(finding, initiating, verdict->alternatives[0].cause))
        return FOR_THE_RUNNER_UP;
    return NOT_CITED;
}

static void cite_all(tg_verdict *verdict, const tg_findings *findings, const tg_finding *initiating) {
    cite(verdict, findings, initiating);
    for (int turn = 0; turn < NOT_CITED; turn++)
        for (const tg_finding *finding = findings->all; finding < findings->all + findings->count; finding++)
            if (relevance(verdict, finding, initiating) == turn)
                cite(verdict, findings, finding);
}

/* A few steps after the last failure are either a dead job's buffered stdout, or a job that carried on. */
static bool may_have_gone_on(const tg_findings *findings) {
    for (const tg_finding *finding = findings->all; finding < findings->all + findings->count; finding++)
        if (tg_finding_is_suspect(finding) &&
            findings->progress - finding->event.last_progress < TG_PROGRESS_WENT_ON)
            return false;
    return true;
}

/* Whether nothing speaks for the CPU or the RAM but the ways in which jobs have crashed. */
static bool rests_on_jobs_crashes(const tg_findings *findings, const tg_rule *initiating, tg_cause cause) {
    if ((cause != TG_CAUSE_HARDWARE_CPU && cause != TG_CAUSE_HARDWARE_RAM) ||
        (initiating->role != TG_ROLE_PATTERN && !tg_rule_has_tag(initiating, "crash")))
        return false;
    for (const tg_finding *finding = findings->all; finding < findings->all + findings->count; finding++)
        if (tg_rule_has_tag(finding->rule, "bystander") ||
            (finding->holds && finding->rule->role == TG_ROLE_FAULT && finding->rule->weights[cause] > 0))
            return false;
    return true;
}

/* An exception's line alone does not show whose code raised it. */
static bool lacks_its_frames(const tg_findings *findings, const tg_finding *initiating) {
    return initiating->rule->role == TG_ROLE_EXCEPTION && findings->evidence &&
           findings->evidence->lines == 1 && !initiating->event.place[0] &&
           !tg_findings_find(findings, "supervised", NULL);
}

static void judge_failure(tg_verdict *verdict, const tg_findings *findings, const tg_finding *initiating) {
    double shares[TG_CAUSE_COUNT], share;
    tg_weigh_causes(findings, initiating, shares);
    const tg_rule *rule = initiating->rule;
    verdict->cause = take_best(shares, &share);
    /* Only an error that names its cause makes us certain; no heap of hints does. */
    if (share >= CERTAIN && rule->role == TG_ROLE_FAULT && rule->weights[verdict->cause] >= 95)
        verdict->confidence = TG_CERTAIN;
    else if (share >= LIKELY && rule->role > TG_ROLE_CASCADE && verdict->cause != TG_CAUSE_UNKNOWN)
        verdict->confidence = TG_LIKELY;
    bool in_doubt = may_have_gone_on(findings);
    bool may_be_a_bug = rests_on_jobs_crashes(findings, rule, verdict->cause);
    if (in_doubt || may_be_a_bug || lacks_its_frames(findings, initiating))
        verdict->confidence = TG_POSSIBLE;
    if (may_be_a_bug)
        add_alternative(verdict, TG_CAUSE_LIBRARY_RUNTIME);
    /* Remedies try long shots, and one part of a machine passes for another. Otherwise a reader has no use
     * for them beside a likely cause. */
    bool wants_long_shots = verdict->confidence == TG_POSSIBLE ||
                            tg_findings_find(findings, "supervised", NULL) ||
                            tg_text_starts_with(tg_cause_name(verdict->cause), "hardware.");
    for (int i = 0; i <= TG_VERDICT_ALTERNATIVES && verdict->confidence != TG_CERTAIN; i++) {
        tg_cause cause = take_best(shares, &share);
        if (share >= WORTH_NAMING || (wants_long_shots && share > 0 && verdict->alternative_count < 2))
            add_alternative(verdict, cause);
        if (in_doubt)
            add_alternative(verdict, TG_CAUSE_NONE);
    }
    cite_all(verdict, findings, initiating);
    if (may_be_a_bug)
        tg_amend_evidence_at(verdict, TG_VERDICT_EVIDENCE, "nothing but training is known to have crashed",
                             "a bug that corrupts memory also crashes in a new way each time");
}

/* Harmless warnings alone do not show health: the failure may be one that no rule knows. */
static void judge_health(tg_verdict *verdict, const tg_findings *findings, bool has_output) {
    verdict->cause = has_output ? TG_CAUSE_NONE : TG_CAUSE_UNKNOWN;
    bool looks_healthy = findings->progress >= TG_PROGRESS_UNDER_WAY, has_doubts = false;
    for (const tg_finding *finding = findings->all; finding < findings->all + findings->count; finding++) {
        const tg_rule *rule = finding->rule;
        if (!finding->holds || finding->event.earlier || rule->role == TG_ROLE_TRACE)
            continue;
        if (rule->role == TG_ROLE_BENIGN) {
            looks_healthy = looks_healthy || strcmp(rule->name, "finished") == 0;
            cite(verdict, findings, finding);
        } else if (tg_rule_is_failure(rule)) {
            has_doubts = true;
            quote(verdict, &finding->event,
                  finding->outlived ? "the job went on training after this" : "this did not stop the job");
            add_alternative(verdict, tg_weigh_favourite(rule));
        } else if (rule->role == TG_ROLE_HINT && tg_rule_has_tag(rule, "worrying")) {
            has_doubts = true;
            cite(verdict, findings, finding);
            add_alternative(verdict, tg_weigh_favourite(rule));
        }
    }
    verdict->confidence = has_output && looks_healthy && !has_doubts ? TG_LIKELY : TG_POSSIBLE;
}

/* The advice for `none` is about failures that a log may have missed. */
static void vouch_for_ending(tg_verdict *verdict) {
    quote(verdict, &(tg_log_event){.rank = TG_NO_RANK, .quote = "the job finished with exit code 0"}, "");
    verdict->next_step_count = 0;
    if (verdict->alternative_count == 0)
        verdict->confidence = TG_CERTAIN;
}

static bool is_outlived(const tg_finding *finding, int64_t progress, bool finished) {
    if (!tg_rule_is_failure(finding->rule) || (!finished && tg_rule_has_tag(finding->rule, "lasting")))
        return false;
    int64_t since = progress - finding->event.last_progress;
    /* An exception that ends a job has a traceback; one without was caught and logged. */
    if (finding->rule->role == TG_ROLE_EXCEPTION && !finding->event.raised && since >= TG_PROGRESS_WENT_ON)
        return true;
    return finished || since >= (finding->rule->role == TG_ROLE_TRACE ? 1 : TG_PROGRESS_OUTLIVED);
}

/* A message outside any traceback, after which the job trained and said that it had finished. */
static void outlive_by_finishing(tg_findings *findings) {
    const tg_finding *end = findings->all + findings->count;
    for (const tg_finding *finish = findings->all; finish < end; finish++) {
        if (strcmp(finish->rule->name, "finished") != 0)
            continue;
        for (tg_finding *finding = findings->all; finding < end; finding++)
            finding->outlived |= tg_rule_is_failure(finding->rule) && !finding->event.raised &&
                                 finish->event.progress - finding->event.last_progress >= TG_PROGRESS_WENT_ON;
    }
}

/* The job caught these exceptions, printed their tracebacks and trained on, and nothing failed afterwards. */
static void outlive_caught(tg_findings *findings) {
    const tg_finding *end = findings->all + findings->count;
    if (!may_have_gone_on(findings))
        return;
    for (tg_finding *finding = findings->all; finding < end; finding++)
        finding->outlived |= finding->event.caught && tg_rule_is_failure(finding->rule) &&
                             !tg_rule_has_tag(finding->rule, "lasting");
}

static bool is_fatal_warning(const tg_finding *finding) {
    return tg_rule_has_tag(finding->rule, "fatal-warning") && !finding->event.raised &&
           tg_finding_is_suspect(finding);
}

static bool is_about_the_gpu(const tg_findings *findings) {
    for (int i = 0; i < findings->count; i++)
        if (tg_rule_has_tag(findings->all[i].rule, "about-gpu") && !findings->all[i].event.earlier)
            return true;
    return false;
}

/* A warning that the GPU is of no use explains what follows from that, and not a typo further on. */
static const tg_finding *find_initiating(tg_findings *findings) {
    const tg_finding *first = tg_weigh_initiating(findings);
    if (!first || !is_fatal_warning(first))
        return first;
    bool set_aside[TG_FINDINGS_MAX];
    for (int i = 0; i < findings->count; i++)
        if ((set_aside[i] =
                 is_fatal_warning(&findings->all[i]) || (findings->all[i].event.line == first->event.line &&
                                                         tg_finding_is_suspect(&findings->all[i]))))
            findings->all[i].event.harmless = true;
    const tg_finding *next = tg_weigh_initiating(findings);
    if (next && next->rule->role >= TG_ROLE_EXCEPTION && next->event.position > first->event.position &&
        next->rule->weights[tg_weigh_favourite(first->rule)] == 0 && !is_about_the_gpu(findings))
        return next;
    for (int i = 0; i < findings->count; i++)
        findings->all[i].event.harmless &= !set_aside[i];
    return first;
}

/* A log that does not show its system or its shell is taken to come from ours. */
static void observe_host(tg_findings *findings) {
    if (!tg_findings_find(findings, "system", NULL))
        tg_observe(findings, tg_shell_is_like_sh ? "linux" : "windows", "%s", "");
    if (tg_shell_is_cmd())
        tg_observe(findings, "cmd", "%s", "");
}

void tg_diagnose_with_history(const tg_evidence *evidence, const tg_outcome *outcome,
                              const tg_verdict *earlier, int earlier_count, tg_verdict *verdict) {
    memset(verdict, 0, sizeof *verdict);
    tg_findings *findings = tg_rules() ? calloc(1, sizeof *findings) : NULL;
    if (!findings)
        return;
    findings->book = tg_rules();
    findings->evidence = evidence;
    findings->progress = evidence ? evidence->progress : 0;
    bool finished = outcome && outcome->ended == TG_ENDED_FINISHED;
    for (int i = 0; evidence && i < evidence->event_count; i++) {
        /* We know which system a job of ours ran on, whatever its output mentions. */
        if (outcome && tg_rule_has_tag(&findings->book->rules[evidence->events[i].rule], "system"))
            continue;
        tg_finding *finding = tg_findings_add(findings, &evidence->events[i]);
        finding->outlived = is_outlived(finding, evidence->progress, finished);
    }
    outlive_by_finishing(findings);
    if (outcome)
        tg_observe_outcome(findings, outcome);
    else
        outlive_caught(findings);
    tg_observe_earlier(findings, earlier, earlier_count);
    observe_host(findings);
    tg_findings_evaluate(findings);

    const tg_finding *initiating = find_initiating(findings);
    if (outcome) {
        tg_observe_readings(findings, outcome, initiating);
        tg_findings_evaluate(findings);
        initiating = tg_weigh_initiating(findings);
    }
    if (initiating) {
        if (initiating->event.progress >= TG_PROGRESS_UNDER_WAY || (outcome && outcome->last_step > 0))
            tg_observe(findings, "had-trained", "the job had been training before it failed");
        if (tg_rule_has_tag(initiating->rule, "unexplained"))
            tg_observe_wording(findings, initiating);
        tg_observe_clash(findings, initiating);
        judge_failure(verdict, findings, initiating);
        tg_advise(verdict, findings, initiating);
        if (outcome && outcome->ended == TG_ENDED_HANG && outcome->chain.kind)
            TG_FORMAT(verdict->urgent_step, "%s", verdict->next_steps[0]);
        int rank = tg_observe_rank(findings, outcome, initiating);
        verdict->has_rank = rank != TG_NO_RANK;
        verdict->rank = verdict->has_rank ? rank : 0;
    } else {
        judge_health(verdict, findings, finished || (evidence && evidence->lines > 0));
        tg_advise(verdict, findings, NULL);
        if (finished)
            vouch_for_ending(verdict);
    }
    tg_matcher_free(findings->matcher);
    free(findings);
}

void tg_diagnose(const tg_evidence *evidence, const tg_outcome *outcome, tg_verdict *verdict) {
    tg_diagnose_with_history(evidence, outcome, NULL, 0, verdict);
}
