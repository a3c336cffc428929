/* What was seen outside the log, as findings on line 0. Text goes through the same rules as a log's. */
#include <string.h>

#include "diagnose/findings.h"

/* After all that the log holds, in the order observed. */
static tg_log_event new_event(const tg_findings *findings, int rule) {
    return (tg_log_event){.rule = rule,
                          .rank = TG_NO_RANK,
                          .position = UINT64_MAX / 2 + (uint64_t)findings->count * 1000,
                          .count = 1,
                          .progress = findings->progress,
                          .last_progress = findings->progress};
}

void tg_observe(tg_findings *findings, const char *rule, const char *format, ...) {
    tg_log_event event = new_event(findings, tg_rules_find(findings->book, rule));
    tg_text quote = TG_TEXT(event.quote);
    TG_TEXT_ADD_ARGUMENTS(&quote, format);
    if (event.rule >= 0)
        tg_findings_add(findings, &event);
}

static tg_finding *find_current(tg_findings *findings, int rule) {
    for (tg_finding *finding = findings->all; finding < findings->all + findings->count; finding++)
        if (finding->event.rule == rule && !finding->event.earlier && !finding->event.harmless &&
            !finding->outlived)
            return finding;
    return NULL;
}

static int scan(tg_findings *findings, const char *text, tg_match matches[TG_MATCHES_MAX]) {
    if (!findings->matcher)
        findings->matcher = tg_matcher_new(findings->book, TG_MATCH_ALL_RULES);
    return findings->matcher ? tg_matcher_scan(findings->matcher, text, strlen(text), matches) : 0;
}

void tg_observe_wording(tg_findings *findings, const tg_finding *unexplained) {
    tg_match matches[TG_MATCHES_MAX];
    int count = scan(findings, unexplained->event.quote, matches);
    for (const tg_match *match = matches; match < matches + count; match++) {
        const tg_rule *rule = &findings->book->rules[match->rule];
        if (rule->role == TG_ROLE_WORDING && !find_current(findings, match->rule))
            tg_observe(findings, rule->name, "%s", rule->reason);
    }
}

void tg_observe_if(tg_findings *findings, const char *line,
                   bool (*admit)(const tg_rule *rule, const tg_finding *failure), const tg_finding *failure) {
    tg_match matches[TG_MATCHES_MAX];
    int count = scan(findings, line, matches);
    for (const tg_match *match = matches; match < matches + count; match++) {
        const tg_rule *rule = &findings->book->rules[match->rule];
        bool is_telling =
            rule->role >= TG_ROLE_ENDING && rule->role <= TG_ROLE_HINT && rule->role != TG_ROLE_EXCEPTION;
        if (is_telling && !find_current(findings, match->rule) && admit(rule, failure))
            tg_observe(findings, rule->name, "%s", line);
    }
}

/* What to do with a match of a rule that the log has matched too. */
typedef enum { KEEP_THE_LOGS, REPLACE_THE_QUOTE, IS_EARLIER } overlap;

/* Returns whether the text names a failure. */
static bool observe_text(tg_findings *findings, const char *text, const char *place, overlap how) {
    tg_match matches[TG_MATCHES_MAX];
    int count = scan(findings, text, matches);
    tg_log_event event = new_event(findings, 0);
    event.earlier = how == IS_EARLIER;
    TG_FORMAT(event.place, "%s", place);
    for (const tg_match *match = matches; match < matches + count; match++)
        if (findings->book->rules[match->rule].role == TG_ROLE_CONTEXT)
            event.contexts |= UINT64_C(1) << findings->book->rules[match->rule].context_bit;

    bool named = false;
    for (const tg_match *match = matches; match < matches + count; match++) {
        const tg_rule *rule = &findings->book->rules[match->rule];
        if (rule->role > TG_ROLE_CONTEXT || rule->role == TG_ROLE_TRACE)
            continue;
        named |= tg_rule_is_failure(rule) && !rule->needs[0];
        event.rule = match->rule;
        tg_match_quote(match, text, strlen(text), &event);
        tg_finding *known = event.earlier ? NULL : find_current(findings, match->rule);
        if (!known) {
            tg_findings_add(findings, &event);
        } else if (how == REPLACE_THE_QUOTE) {
            memcpy(known->event.quote, event.quote, sizeof event.quote);
            if (place[0])
                memcpy(known->event.place, event.place, sizeof event.place);
            known->event.contexts |= event.contexts;
            known->event.line = 0;
        }
    }
    return named;
}

/* The supervisor's record says more than the log's "Segmentation fault", so it takes that line's place. */
static void observe_death(tg_findings *findings, const tg_outcome *outcome) {
    const tg_fault *fault = &outcome->fault;
    tg_text text = TG_TEXT_OF(320);
    bool is_ranks = outcome->blame.kind == TG_BLAME_OWN;
    tg_text_add(&text, is_ranks ? "rank %d" : "the job", (int)outcome->blame.rank);
    tg_text_add(&text, " ended with %s %s", outcome->exit.words, tg_phase_description(outcome->phase));
    if (outcome->exit.kind == TG_EXIT_STOPPED || (fault->pid && fault->sent)) {
        tg_observe(findings, "observed-signal", "%s%s", text.data,
                   fault->sent ? "; another process sent it" : "");
        return;
    }
    if (fault->pid) {
        if (fault->code != tg_outcome_own_code(outcome))
            tg_text_add(&text, "; process %lld had a native fault (exit code %lld)", (long long)fault->pid,
                        (long long)fault->code);
        tg_text_add(&text, ": address 0x%llx", (unsigned long long)fault->address);
        if (fault->module[0])
            tg_text_add(&text, ", in %s+0x%llx", fault->module, (unsigned long long)fault->offset);
        if (fault->core >= 0)
            tg_text_add(&text, ", on core %d", (int)fault->core);
    }
    if (!observe_text(findings, text.data, outcome->place, REPLACE_THE_QUOTE))
        tg_observe(findings,
                   outcome->exit.kind == TG_EXIT_KILLED                ? "killed"
                   : outcome->exit.kind == TG_EXIT_FAULT || fault->pid ? "observed-fault"
                                                                       : "observed-exit",
                   "%s", text.data);
    if (fault->pid && tg_outcome_was_saving(outcome)) {
        tg_observe(findings, "was-saving", "%s", "");
        observe_text(findings, outcome->place, "", KEEP_THE_LOGS);
    }
}

static void observe_ranks(tg_findings *findings, const tg_blame *blame) {
    if (blame->words[0])
        tg_observe(findings,
                   blame->kind == TG_BLAME_MISMATCH ? "observed-mismatch"
                   : blame->kind == TG_BLAME_LEFT   ? "observed-rank-left"
                                                    : "observed-stuck",
                   "%s", blame->words);
}

/* The rules are in hangs.rules. */
static void find_hang_rule(const tg_outcome *outcome, char *name, size_t size) {
    tg_chain_kind kind = outcome->chain.kind;
    if (!kind && strstr(outcome->stuck, TG_STUCK_IN_GPU_DRIVER))
        kind = TG_CHAIN_GPU;
    /* The ranks' own comparison says more than that a rank was at work, or that all were waiting. */
    tg_blame_kind blame = outcome->blame.kind;
    bool may_be_slow = !kind || kind == TG_CHAIN_SLEEP || kind == TG_CHAIN_BUSY;
    if (blame == TG_BLAME_STUCK && may_be_slow)
        tg_text_format(name, size, "hang-absent-rank");
    else
        tg_text_format(name, size, "hang-%s",
                       tg_chain_kind_name(blame == TG_BLAME_LEFT ? TG_CHAIN_UNKNOWN : (int)kind));
}

static void observe_lines(tg_findings *findings, const char *lines) {
    for (const char *line = lines; *(line += strspn(line, "\n")); line += strcspn(line, "\n"))
        tg_observe(findings, tg_text_starts_with(line, TG_CHAIN_DOUBT) ? "hang-in-doubt" : "observed-stuck",
                   "%.*s", (int)strcspn(line, "\n"), line);
}

static void observe_hang(tg_findings *findings, const tg_outcome *outcome) {
    char rule[40];
    find_hang_rule(outcome, rule, sizeof rule);
    tg_observe(findings, rule, "nothing advanced for %s %s%s%s",
               tg_text_duration(outcome->silent_seconds).text, tg_phase_description(outcome->phase),
               outcome->place[0] ? ", at " : "", outcome->place);
    observe_ranks(findings, &outcome->blame);
    observe_lines(findings, outcome->chain.lines);
    if (!strstr(outcome->chain.lines, " at ")) /* without Python's lines, the native places say more */
        observe_lines(findings, outcome->stuck);
    if (strstr(outcome->chain.lines, TG_CHAIN_LINK TG_CHAIN_WORKER))
        tg_observe(findings, "hang-in-loader", "a loader worker was stuck");
}

/* The log shows the traceback of a child that failed, whether or not its parent minded. */
static void set_aside_handled(tg_findings *findings, const tg_outcome *outcome) {
    int kept = 0;
    for (const tg_finding *finding = findings->all; finding < findings->all + findings->count; finding++) {
        const char *quote = finding->event.quote;
        if (!tg_rule_is_failure(finding->rule) || !quote[0] || !strstr(outcome->handled, quote) ||
            strstr(outcome->exception, quote))
            findings->all[kept++] = *finding;
    }
    findings->count = kept;
}

/* The trainer died without an exception, so the log's tracebacks are its launcher's, with all their chain. An
 * error that a rule knows stays, as it would for a trainer without a launcher. */
static void set_aside_relay(tg_findings *findings, const tg_outcome *outcome) {
    char start[48];
    TG_FORMAT(start, "%s", outcome->relay);
    int kept = 0;
    for (const tg_finding *finding = findings->all; finding < findings->all + findings->count; finding++) {
        bool is_plain = finding->rule->role == TG_ROLE_EXCEPTION || finding->rule->role == TG_ROLE_TRACE;
        if (!tg_rule_is_failure(finding->rule) || !(is_plain || strstr(finding->event.quote, start)))
            findings->all[kept++] = *finding;
    }
    findings->count = kept;
}

void tg_observe_outcome(tg_findings *findings, const tg_outcome *outcome) {
    if (outcome->ended == TG_ENDED_FINISHED || outcome->ended == TG_ENDED_NOT_YET)
        return;
    tg_observe(findings, "supervised", "%s", "");
    set_aside_handled(findings, outcome);
    if (outcome->relay[0] && !outcome->exception[0])
        set_aside_relay(findings, outcome);
    tg_observe_set_aside_echoes(findings, outcome);
    if (outcome->lost_drive[0])
        tg_observe(findings, "observed-drive-down", "%s", outcome->lost_drive);
    else if (outcome->disk_full)
        tg_observe(findings, "observed-disk-full", "a save failed: %s",
                   outcome->save_error[0] ? outcome->save_error : "the disk is full");
    else if (outcome->save_error[0] && !observe_text(findings, outcome->save_error, "", KEEP_THE_LOGS))
        tg_observe(findings, "observed-save-error", "a save failed: %s", outcome->save_error);
    if (outcome->exception[0] && !observe_text(findings, outcome->exception, outcome->place, KEEP_THE_LOGS) &&
        !find_current(findings, tg_rules_find(findings->book, "python-exception")))
        tg_observe(findings, "python-exception", "%s", outcome->exception);
    if (outcome->ended == TG_ENDED_HANG)
        observe_hang(findings, outcome);
    else if (outcome->ended == TG_ENDED_INTERRUPTED)
        tg_observe(findings, "observed-signal", "the job was told to stop %s",
                   tg_phase_description(outcome->phase));
    else
        observe_death(findings, outcome);
    if (outcome->ended == TG_ENDED_CRASH)
        observe_ranks(findings, &outcome->blame);
}

static void observe_earlier(tg_findings *findings, const tg_verdict *verdict) {
    /* One failure is one kind of crash, however many lines it printed. */
    for (int i = 0; i < verdict->evidence_count; i++) {
        const char *text = verdict->evidence[i].text;
        if (strncmp(text, TG_EARLIER_PREFIX, strlen(TG_EARLIER_PREFIX)) != 0 &&
            observe_text(findings, text, "", IS_EARLIER))
            break;
    }
}

/* Anyone who writes native code has a few crashes in a month. They weigh on this one only if there are many,
 * or if one was in a program that the job cannot have corrupted. */
void tg_observe_earlier(tg_findings *findings, const tg_verdict *earlier, int earlier_count) {
    enum { WITH_A_BYSTANDER = 2, WITHOUT = 4 };
    int own = findings->count, crashes = 0;
    for (int i = 0; i < earlier_count; i++) {
        int first = findings->count;
        bool is_crash = false;
        observe_earlier(findings, &earlier[i]);
        for (int at = first; at < findings->count; at++)
            is_crash |= tg_rule_has_tag(findings->all[at].rule, "crash");
        crashes += is_crash;
    }
    bool has_bystander = false, has_crashed = false;
    for (int at = 0; at < findings->count; at++) {
        has_bystander |= tg_rule_has_tag(findings->all[at].rule, "bystander");
        has_crashed |= at < own && tg_rule_has_tag(findings->all[at].rule, "crash");
    }
    if (crashes >= (has_bystander ? WITH_A_BYSTANDER : WITHOUT))
        return;
    findings->count = own;
    if (has_crashed && crashes >= 2)
        tg_observe(findings, "observed-earlier-crashes", "this machine has lately had %d crashes elsewhere",
                   crashes);
}
