#include "outcome/decide.h"

#include "outcome/parts.h"

/* A job that answers a scheduler's warning finishes the step under way, and perhaps one more. */
enum { STEPS_TO_WIND_DOWN = 2 };

static tg_exit our_exit(const char *words) {
    tg_exit exit = {.kind = TG_EXIT_CODE, .code = 1};
    TG_FORMAT(exit.words, "%s", words);
    return exit;
}

enum { CODE_FOR_SIGINT = 130, CODE_FOR_SIGTERM = 143 };

/* A shell passes a signal on as 128 plus its number. But a Python program that picks such a code, as
 * papermill does for a dead kernel, means a signal only by the two that handlers commonly answer with. */
static bool only_looks_like_stop(const tg_attempt_facts *facts, const tg_causes *causes) {
    const tg_exit *exit = &facts->lifecycle->exit;
    if (exit->kind != TG_EXIT_STOPPED || !exit->is_by_code || facts->lifecycle->warning.has_come)
        return false;
    bool was_picked = false;
    for (int i = 0; i < facts->failures->count; i++)
        was_picked |= facts->failures->all[i].code == exit->code;
    return causes->fault || (was_picked && exit->code != CODE_FOR_SIGINT && exit->code != CODE_FOR_SIGTERM);
}

/* A launcher's exit code hides the signal that ended its trainer. */
static void add_trainers_death(const tg_causes *causes, tg_exit *exit) {
    const tg_failure *first = causes->first;
    long long code = exit->code;
    if (first->vanished && first->was_stopped && causes->relay) {
        exit->kind = TG_EXIT_STOPPED;
        TG_FORMAT(exit->words, "exit code %lld, after a signal stopped its trainer", code);
    } else if (first->vanished) {
        exit->kind = TG_EXIT_KILLED;
        TG_FORMAT(exit->words, "exit code %lld, after its trainer was killed", code);
    } else if (first->fault.pid && first->has_stepped && !first->is_worker && !causes->exception) {
        exit->kind = TG_EXIT_FAULT;
        TG_FORMAT(exit->words, "exit code %lld, after its trainer died of %.40s", code,
                  tg_ending_from_fault(first->fault.code).words);
    }
}

/* The exit of the process that failed, where the command's own says less. */
static tg_exit find_exit(const tg_attempt_facts *facts, const tg_causes *causes) {
    tg_exit exit = facts->lifecycle->exit;
    const tg_failure *first = causes->first;
    if (only_looks_like_stop(facts, causes)) {
        exit.kind = TG_EXIT_CODE;
        TG_FORMAT(exit.words, "exit code %lld", (long long)exit.code);
    }
    if (exit.kind != TG_EXIT_CODE || !first)
        return exit;
    /* On Windows an abort can end in an exit code that a script could have chosen too. */
    if (causes->fault && causes->fault->fault.code == exit.code)
        return tg_ending_from_fault(exit.code);
    if (exit.code && first->rank < 0)
        add_trainers_death(causes, &exit);
    if (exit.code || !tg_outcome_hides_failure(facts))
        return exit;
    tg_exit hidden = first->fault.pid  ? tg_ending_from_fault(first->fault.code)
                     : first->vanished ? tg_ending_from_kill()
                                       : tg_ending_from_python(first->code ? first->code : 1);
    TG_FORMAT(exit.words, "%.58s behind exit code 0", hidden.words);
    exit.kind = hidden.kind;
    exit.code = hidden.code;
    return exit;
}

/* Returns what stopped a job that nobody asked us to stop, or NULL. Such a job keeps its own exit code. */
static const char *find_unasked_stop(const tg_attempt_facts *facts, const tg_causes *causes,
                                     const tg_exit *exit) {
    const tg_lifecycle *lifecycle = facts->lifecycle;
    const tg_failure *first = causes->first;
    if (exit->kind == TG_EXIT_STOPPED)
        return lifecycle->exit.code && !causes->relay ? lifecycle->exit.words : "a signal to its trainer";
    /* That was `timeout` or the user's `kill`, which a restart would defy. */
    if (!lifecycle->exit.code && exit->code && first && first->vanished && first->was_stopped)
        return "a signal to its trainer";
    if (causes->fault || causes->exception || exit->kind != TG_EXIT_CODE)
        return NULL;
    if (facts->was_forced_unseen)
        return "us in its hung exit, with a code that we did not see";
    if (facts->cut_short)
        return facts->cut_short;
    bool wound_down = lifecycle->warning.has_come && lifecycle->has_stepped &&
                      lifecycle->warning.steps_since <= STEPS_TO_WIND_DOWN;
    return wound_down && !exit->code ? "a warning signal" : NULL;
}

static void take_silence(const tg_silence_facts *silence, tg_outcome *outcome) {
    outcome->silent_seconds = silence->seconds;
    TG_FORMAT(outcome->stuck, "%s", silence->stuck);
    outcome->chain = silence->chain;
    if (silence->has_dump)
        TG_FORMAT(outcome->dump, TG_HANG_DUMP);
}

static void take_causes(const tg_causes *causes, tg_outcome *outcome) {
    const tg_failure *first = causes->first;
    if (causes->fault)
        outcome->fault = causes->fault->fault;
    if (causes->exception)
        TG_FORMAT(outcome->exception, "%s", causes->exception->exception);
    if (causes->relay)
        TG_FORMAT(outcome->relay, "%s", causes->relay->exception);
    /* A killed trainer's work is undone, though another beside it has come to its end since. */
    if (first && first->vanished && first->has_stepped && (!first->is_nested || causes->relay) &&
        outcome->phase == TG_PHASE_EXIT && outcome->ended != TG_ENDED_HANG)
        outcome->phase = first->phase;
    if (!first || !(first->fault.pid || first->exception[0]))
        return;
    TG_FORMAT(outcome->place, "%s", first->place);
    if (outcome->ended != TG_ENDED_HANG)
        outcome->phase = first->phase;
}

/* The first row that fits decides. */
static void decide_ending(const tg_attempt_facts *facts, const tg_causes *causes, tg_outcome *outcome) {
    const tg_lifecycle *lifecycle = facts->lifecycle;
    tg_exit exit = find_exit(facts, causes);
    const char *stop = find_unasked_stop(facts, causes, &exit);
    outcome->exit = lifecycle->exit;
    if (lifecycle->killed_for == TG_KILL_HUNG) {
        outcome->ended = TG_ENDED_HANG;
    } else if (lifecycle->stop.is_in_time || lifecycle->resume_failed || stop) {
        outcome->ended = TG_ENDED_INTERRUPTED;
        TG_FORMAT(outcome->stopped_by, "%s", stop ? stop : "");
    } else if (lifecycle->killed_for == TG_KILL_REHEARSAL && exit.code && !causes->fault) {
        outcome->ended = TG_ENDED_INTERRUPTED;
        outcome->rehearsed = true;
    } else if (lifecycle->killed_for == TG_KILL_DIVERGED) {
        outcome->ended = TG_ENDED_CRASH;
        outcome->diverged = true;
        outcome->exit = our_exit("we ended it, since its weights were NaN");
    } else if (exit.code || lifecycle->gave_up) {
        outcome->ended = TG_ENDED_CRASH;
        outcome->exit = exit;
    } else if (facts->trained_before && !facts->loaded_pytorch) {
        outcome->ended = TG_ENDED_CRASH;
        outcome->exit = our_exit("exit code 0, but it never came back to its training");
    } else {
        outcome->ended = TG_ENDED_FINISHED;
    }
}

static bool has_failed_rank(const tg_ranks *ranks) {
    for (int i = 0; i < ranks->count; i++)
        if (ranks->all[i].state == TG_RANK_FAILED)
            return true;
    return false;
}

/* Only the first sign of trouble counts, and a hang's is its silence. When another node kills its part of the
 * hang, our ranks fail for lack of it. */
static void take_overdue(const tg_attempt_facts *facts, tg_outcome *outcome, tg_ranks *ranks) {
    *outcome = (tg_outcome){.ended = TG_ENDED_HANG,
                            .exit = outcome->exit,
                            .seconds = outcome->seconds,
                            .phase = facts->overdue->phase,
                            .last_step = facts->overdue->last_step,
                            .readings = outcome->readings};
    take_silence(facts->overdue, outcome);
    *ranks = *facts->overdue_ranks;
}

void tg_outcome_decide(const tg_attempt_facts *facts, tg_outcome *outcome, tg_ranks *ranks) {
    *outcome = (tg_outcome){.phase = facts->phase,
                            .last_step = facts->last_step,
                            .seconds = facts->seconds,
                            .readings = outcome->readings};
    tg_text handled = TG_TEXT(outcome->handled);
    tg_causes causes = tg_outcome_find_causes(facts, &handled);
    decide_ending(facts, &causes, outcome);
    if (outcome->ended != TG_ENDED_FINISHED)
        take_causes(&causes, outcome);
    if (facts->has_crash_dump)
        TG_FORMAT(outcome->dump, TG_CRASH_DUMP);
    take_silence(&facts->silence, outcome);
    TG_FORMAT(outcome->nan_origin, "%s", facts->nan_origin ? facts->nan_origin : "");
    tg_outcome_blame_rank(facts, outcome, ranks);

    if (outcome->ended == TG_ENDED_CRASH && facts->overdue && !has_failed_rank(facts->overdue_ranks))
        take_overdue(facts, outcome, ranks);
    else if (outcome->ended == TG_ENDED_CRASH && facts->lifecycle->killed_for == TG_KILL_OTHER_NODE &&
             outcome->exit.kind == TG_EXIT_KILLED && !outcome->blame.exit_code)
        outcome->exit = our_exit("we ended it with the other nodes'"); /* our own kill is no evidence */

    TG_FORMAT(outcome->save_error, "%s", facts->save.error);
    outcome->disk_full = facts->save.disk_full;
    if (outcome->phase == TG_PHASE_SAVE || outcome->save_error[0])
        TG_FORMAT(outcome->saving, "%s", facts->save.path);
}

void tg_outcome_decide_unstarted(int64_t exit_code, tg_outcome *outcome) {
    *outcome = (tg_outcome){.ended = TG_ENDED_CRASH, .exit.code = exit_code, .last_step = TG_NO_STEP};
}

void tg_outcome_agree(const tg_agreement *agreement, tg_outcome *outcome) {
    tg_ending ending = agreement->ending;
    if (agreement->finished) {
        outcome->ended = TG_ENDED_FINISHED;
    } else if (ending != TG_ENDING_OWN && ending != TG_ENDING_LOST && ending != TG_ENDING_REFUSED &&
               ending != TG_ENDING_STUCK) {
        /* No node failed of itself, so only the comparison of all their ranks can name one. */
        if (ending == TG_ENDING_HANG || agreement->blame.kind == TG_BLAME_STUCK)
            outcome->ended = TG_ENDED_HANG;
        int64_t exit_code = outcome->blame.rank == agreement->blame.rank ? outcome->blame.exit_code : 0;
        outcome->blame = agreement->blame;
        outcome->blame.exit_code = exit_code;
    }
    if (outcome->ended != TG_ENDED_HANG) {
        outcome->silent_seconds = 0;
        outcome->stuck[0] = '\0';
        outcome->chain = (tg_chain){0};
    }
}

void tg_outcome_lose(tg_outcome *outcome) {
    *outcome = (tg_outcome){.ended = TG_ENDED_INTERRUPTED,
                            .phase = outcome->phase,
                            .last_step = outcome->last_step,
                            .seconds = outcome->seconds - outcome->silent_seconds};
}
