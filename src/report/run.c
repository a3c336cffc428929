#include "report/run.h"

#include <string.h>

#include "journal/run_folder.h"
#include "os/shell.h"
#include "report/nodes.h"
#include "report/outlook.h"
#include "report/ranks.h"
#include "report/remedies.h"
#include "report/slurm.h"
#include "report/trends.h"
#include "report/verdict.h"

void tg_report_attempt_ending(tg_text *text, const tg_history *history, const tg_attempt *attempt) {
    const tg_outcome *outcome = &attempt->outcome;
    bool faulted = outcome->exit.kind != TG_EXIT_CODE || outcome->fault.pid;
    static const char *const verbs[] = {"is running", "finished", "failed", "hung", "was interrupted"};
    tg_text_add(text, "attempt %d %s", attempt->number,
                outcome->rehearsed                            ? "was killed for the rehearsal"
                : outcome->ended == TG_ENDED_CRASH && faulted ? "crashed"
                                                              : verbs[outcome->ended]);
    if (tg_blame_rank(&outcome->blame) != TG_NO_RANK && attempt->ranks.world_size > 1)
        tg_text_add(text, " on rank %d", outcome->blame.rank);
    if (attempt->node_blamed && !attempt->node_lost && outcome->ended != TG_ENDED_INTERRUPTED)
        tg_text_add(text, " %s node %d (%s)", tg_blame_rank(&outcome->blame) != TG_NO_RANK ? "of" : "on",
                    attempt->node, attempt->host);
    if (outcome->last_step != TG_NO_STEP)
        tg_text_add(text, " at step %s", tg_text_count(outcome->last_step).text);
    else if (outcome->seconds > 0 && outcome->ended != TG_ENDED_NOT_YET)
        tg_text_add(text, " after %s", tg_text_duration(outcome->seconds).text);
    if (attempt->node_lost)
        tg_text_add(text, ": node %d (%s) went down", attempt->node, attempt->host);
    if (outcome->ended == TG_ENDED_FINISHED || outcome->ended == TG_ENDED_INTERRUPTED)
        return;
    if (outcome->saving[0])
        tg_text_add(text, ", while saving %s", tg_report_short_path(history, outcome->saving));
    else if (outcome->phase != TG_PHASE_START && !outcome->diverged)
        tg_text_add(text, ", %s", tg_phase_description(outcome->phase));
    if (outcome->ended == TG_ENDED_CRASH && outcome->exit.words[0])
        tg_text_add(text, ": %s", outcome->exit.words);
}

static void add_failure(tg_text *text, const tg_attempt *attempt, const char *run_folder) {
    char node[TG_PATH_MAX], folder[TG_PATH_MAX] = "";
    TG_FORMAT(node, attempt->node ? "%s/node-%d" : "%s", run_folder, attempt->node);
    tg_run_folder_attempt_path(folder, node, attempt->number, "", NULL);
    tg_report_verdict_brief(text, &attempt->verdict);
    const char *file = attempt->outcome.ended == TG_ENDED_HANG ? "stacks.txt"
                       : attempt->outcome.fault.pid            ? "crash.txt"
                                                               : NULL;
    if (file)
        tg_text_add(text, "  stacks   %s/%s\n", folder, file);
    if (attempt->outcome.dump[0])
        tg_text_add(text, "  dump     %s/%s\n", folder, attempt->outcome.dump);
}

static void add_start(tg_text *text, const tg_history *history, const tg_attempt *attempt) {
    const tg_attempt *before = attempt - 1;
    if (attempt->from_serial) {
        tg_text_add(text, attempt->route == TG_ROUTE_UNPROVEN
                              ? "restarting, to see if it resumes by itself from "
                              : "resuming from ");
        if (attempt->from_step != TG_NO_STEP)
            tg_text_add(text, "step %s of ", tg_text_count(attempt->from_step).text);
        tg_text_add(text, "%s", tg_report_short_path(history, attempt->checkpoint));
        if (attempt->route == TG_ROUTE_OPTION)
            tg_text_add(text, ", by the script's option %.*s", (int)strcspn(history->ways.option, " "),
                        history->ways.option);
    } else if (attempt->route == TG_ROUTE_ARGUMENTS) {
        tg_text_add(text, "restarting with ");
        tg_shell_quote_all(text, history->settings.resume_with);
        tg_text_add(text, "; we have seen no checkpoint, so cannot confirm a resume or say what was lost");
        return;
    } else if (before->resume == TG_RESUME_FAILED && before->saved_serial && attempt->automatic) {
        tg_text_add(text, "restarting from zero");
    } else if (attempt->own_save[0]) {
        tg_text_add(text,
                    "restarting; it starts over unless it loads %s by itself. Its files are kept meanwhile",
                    tg_report_short_path(history, attempt->own_save));
        return;
    } else {
        tg_text_add(text, "restarting from zero, since we have seen no checkpoint");
    }
    while (before->number > 1 && before->resume == TG_RESUME_FAILED && !before[1].went_back)
        before--; /* it did no work that counts */
    if (before[1].went_back) {
        tg_text_add(text, ", before the loss jumped");
        return;
    }
    int64_t steps = before->outcome.last_step - (attempt->from_step > 0 ? attempt->from_step : 0);
    bool timed = before->outcome.exit.words[0]; /* not when it went down with its supervisor */
    if (steps > 0)
        tg_text_add(text, "; %s%s step%s", timed ? "" : "at least ", tg_text_count(steps).text,
                    steps > 1 ? "s" : "");
    /* The time was reckoned from that attempt's resume point, which a failed resume may have given up. */
    bool is_reckoned = before + 1 == attempt || before->saved_step == attempt->from_step;
    if (timed && ((steps > 0 && is_reckoned) || before->outcome.last_step == TG_NO_STEP))
        tg_text_add(text, "%s %s", steps > 0 ? " and" : ";", tg_text_duration(before->lost_seconds).text);
    else if (timed && steps <= 0)
        tg_text_add(text, "; no completed step");
    if (timed || steps > 0)
        tg_text_add(text, steps > 0 || before->outcome.last_step == TG_NO_STEP ? " of work lost" : " lost");
    if (attempt->patience > before->patience)
        tg_text_add(text, "; hang limits doubled, in case that step is only slow");
}

static void add_resume(tg_text *text, const tg_attempt *attempt) {
    static const char *const words[] = {"may not have resumed", "resumed exactly", "resumed approximately",
                                        "resumed", "did not resume"};
    tg_text_add(text, "%s", words[attempt->resume]);
    if (attempt->from_step != TG_NO_STEP)
        tg_text_add(text, " from step %s", tg_text_count(attempt->from_step).text);
    if (attempt->resume_detail[0])
        tg_text_add(text, ": %s", attempt->resume_detail);
}

static void add_way_on(tg_text *text, const tg_history *history, const char *folder) {
    if (!history->attempt_count || !tg_history_last(history)->saved_serial || history->slurm.queued)
        return;
    tg_text_add(text, "  to go on trainguard %s ",
                history->settings.command_has_secret ? "run --dir" : "resume");
    tg_shell_quote(text, folder);
    if (!history->settings.resume_with && strstr(history->reason, "--resume-with"))
        tg_text_add(text, " --resume-with ARGS");
    if (strstr(history->reason, "--allow-lost-state"))
        tg_text_add(text, " --allow-lost-state");
    tg_text_add(text, "%s%s\n", history->settings.command_has_secret ? " -- COMMAND..." : "",
                history->settings.node_count ? "\n           on every node" : "");
}

static void add_end(tg_text *text, const tg_history *history, const char *folder) {
    const tg_attempt *last = tg_history_last(history);
    if (history->state == TG_RUN_FINISHED) {
        if (history->attempt_count > 1)
            tg_text_add(text,
                        "trainguard: finished in attempt %d; `trainguard status` tells the whole story\n",
                        history->attempt_count);
        else if (history->trial_count || tg_history_kept_jump(history, true))
            tg_text_add(text, "trainguard: finished\n");
        tg_report_kept_state(text, history, folder);
        tg_report_remedies_summary(text, history);
        return;
    }
    if (history->state == TG_RUN_INTERRUPTED && last && last->outcome.last_step != TG_NO_STEP)
        tg_text_add(text, "trainguard: %s at step %s\n", history->reason,
                    tg_text_count(last->outcome.last_step).text);
    else if (history->state == TG_RUN_FAILED && last && last->has_verdict &&
             history->exit_code == last->outcome.exit.code)
        tg_text_add(text, "  action   stopping: %s\n", history->reason);
    else
        tg_text_add(text, "trainguard: %s\n", history->reason);
    tg_report_weights(text, history);
    tg_report_kept_state(text, history, folder);
    tg_report_remedies_summary(text, history);
    add_way_on(text, history, folder);
}

void tg_report_record(tg_text *text, const tg_history *history, tg_record_kind kind, const char *folder) {
    const tg_attempt *attempt = tg_history_last(history);
    if (kind == TG_RECORD_NOTICE) {
        tg_text_add(text, "trainguard: %s\n", history->notice);
    } else if (kind == TG_RECORD_END) {
        add_end(text, history, folder);
    } else if (kind == TG_RECORD_ATTEMPT && attempt->number > 1) {
        tg_text_add(text, attempt->automatic ? "  action   " : "trainguard: ");
        add_start(text, history, attempt);
        tg_text_add(text, "\n");
    } else if (kind == TG_RECORD_LEAK) {
        tg_report_leak(text, history);
    } else if (kind == TG_RECORD_JUMP) {
        tg_report_jump(text, history, folder);
    } else if (kind == TG_RECORD_REQUEUE) {
        tg_report_requeue(text, history);
    } else if (kind == TG_RECORD_REMEDY) {
        tg_report_remedy_change(text, history);
    } else if (kind == TG_RECORD_RESUME) {
        tg_text_add(text, "trainguard: attempt %d ", attempt->number);
        add_resume(text, attempt);
        tg_text_add(text, "\n");
    } else if (kind == TG_RECORD_OUTCOME &&
               (attempt->has_verdict || attempt->node_lost || attempt->outcome.rehearsed)) {
        tg_text_add(text, "trainguard: ");
        tg_report_attempt_ending(text, history, attempt);
        tg_text_add(text, "\n");
        if (attempt->has_verdict)
            add_failure(text, attempt, folder);
    }
}

void tg_report_heading(tg_text *text, const tg_history *history, const char *folder, double now) {
    tg_text_add(text, "%s: %s", folder, tg_run_state_name(history->state));
    if (history->state == TG_RUN_RUNNING)
        tg_text_add(text, ", started %s ago", tg_text_duration(now - history->started).text);
    else
        tg_text_add(text, " %s ago, after %s", tg_text_duration(now - history->updated).text,
                    tg_text_duration(history->updated - history->started).text);
    tg_text_add(text, "\n  command  ");
    tg_shell_quote_all(text, history->settings.command);
    tg_report_slurm(text, history);
    tg_report_nodes(text, history, now);
}

static void add_course(tg_text *text, const tg_history *history, const tg_attempt *attempt) {
    if (attempt->resume != TG_RESUME_UNCONFIRMED || attempt->resume_detail[0]) {
        tg_text_add(text, "  start    ");
        add_resume(text, attempt);
        tg_text_add(text, "\n");
    }
    tg_report_remedies_begun(text, history, attempt->number);
    tg_report_trends(text, attempt);
    tg_report_ranks(text, attempt);
}

static void add_sequel(tg_text *text, const tg_history *history, int index) {
    const tg_attempt *attempt = &history->attempts[index];
    if (index + 1 < history->attempt_count) {
        tg_text_add(text, "  action   ");
        add_start(text, history, attempt + 1);
        tg_text_add(text, "\n");
    } else if (history->state != TG_RUN_FINISHED && attempt->saved_step != TG_NO_STEP) {
        tg_text_add(text, "  saved    step %s\n", tg_text_count(attempt->saved_step).text);
    }
}

void tg_report_attempt(tg_text *text, const tg_history *history, int index, const char *folder) {
    const tg_attempt *attempt = &history->attempts[index];
    tg_text_add(text, "\n");
    tg_report_attempt_ending(text, history, attempt);
    tg_text_add(text, "\n");
    add_course(text, history, attempt);
    if (attempt->has_verdict)
        add_failure(text, attempt, folder);
    add_sequel(text, history, index);
}

void tg_report_ending(tg_text *text, const tg_history *history, const char *folder) {
    bool stopped = history->state == TG_RUN_FAILED || history->state == TG_RUN_INTERRUPTED;
    if (stopped)
        tg_text_add(text, "  end      %s\n", history->reason);
    tg_report_weights(text, history);
    tg_report_kept_state(text, history, folder);
    tg_report_outlook(text, history);
    tg_report_remedies_summary(text, history);
    if (stopped)
        add_way_on(text, history, folder);
}

void tg_report_attempt_course(tg_text *text, const tg_history *history, int index) {
    const tg_attempt *attempt = &history->attempts[index];
    tg_text_add(text, "  outcome  ");
    tg_report_attempt_ending(text, history, attempt);
    tg_text_add(text, "\n");
    add_course(text, history, attempt);
    add_sequel(text, history, index);
}

void tg_report_stop(tg_text *text, const tg_history *history, const char *folder) {
    tg_text_add(text, "  stopped  %s\n", history->reason);
    add_way_on(text, history, folder);
}
