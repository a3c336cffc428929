/* Which of the failures of the job's processes ended the attempt. The first counts, since what follows is
 * usually its consequence. But a child's failure is its parent's to handle, so it counts only if the parent
 * made nothing of it but a failure of its own. */
#include <ctype.h>
#include <string.h>

#include "outcome/parts.h"

/* A shell that ends later than this after its last Python has done other work in between. */
static const double shell_exit_seconds = 5;
/* A launcher that fails later than this after its trainer's death has done other work in between. */
static const double relay_seconds = 10;

/* A process's real exit status outweighs all that it reported. */
static bool is_refuted(const tg_attempt_facts *facts, const tg_failure *failure) {
    return failure->pid == facts->first_pid && (failure->vanished || !facts->lifecycle->exit.code);
}

/* Libraries that run children name their errors for that: CalledProcessError, BrokenProcessPool,
 * ChildFailedError, DeadKernelError, WorkerCrashedError, RayActorError. A pipe to a dead child ends too. */
static bool tells_of_child(const char *exception) {
    static const char *const words[] = {"Process", "Child", "Kernel", "Worker", "Actor", "EOF", "BrokenPipe"};
    char type[64];
    TG_FORMAT(type, "%.*s", (int)strcspn(exception, ":"), exception);
    for (size_t i = 0; i < TG_COUNT(words); i++)
        if (strstr(type, words[i]))
            return true;
    return false;
}

static bool is_childs(const tg_failure *failure) {
    bool is_part_of_training = failure->is_worker || failure->rank >= 0 || failure->has_stepped;
    return failure->is_nested && (failure->vanished || !is_part_of_training);
}

/* Whether the message holds the word or number as a whole. */
static bool mentions(const char *message, const char *word) {
    for (const char *at = message; (at = strstr(at, word)); at++)
        if ((at == message || !isalnum((unsigned char)at[-1])) && !isalnum((unsigned char)at[strlen(word)]))
            return true;
    return false;
}

/* A wrapper without an error class for its children quotes their status, or raises one of Python's general
 * errors. A general error does not show a stop from outside, because wrappers stop their trainers too. */
static bool tells_of_status(const char *exception, bool was_stopped) {
    static const char *const kills[] = {"-9", "137", "SIGKILL"}, *const stops[] = {"-15", "143", "SIGTERM"};
    static const char *const general[] = {"Exception", "RuntimeError", "AssertionError"};
    for (size_t i = 0; i < TG_COUNT(kills); i++)
        if (mentions(exception, was_stopped ? stops[i] : kills[i]))
            return true;
    char type[64];
    TG_FORMAT(type, "%.*s", (int)strcspn(exception, ":"), exception);
    for (size_t i = 0; i < TG_COUNT(general) && !was_stopped; i++)
        if (strcmp(type, general[i]) == 0)
            return true;
    return false;
}

/* Whether `later` is the exception by which a launcher reports that a signal has ended its trainer. Ranks are
 * left to their own comparison. */
static bool is_relay(const tg_failure *death, const tg_failure *later) {
    bool is_trainers = death->vanished || (death->fault.pid && death->has_stepped && !death->is_worker);
    if (!is_trainers || !death->is_nested || death->rank >= 0 || death->exception[0])
        return false;
    if (!later->exception[0] || later->has_stepped || later->is_worker || later->rank >= 0)
        return false;
    return tells_of_child(later->exception) ||
           (later->time - death->time < relay_seconds &&
            (death->fault.pid || tells_of_status(later->exception, death->was_stopped)));
}

static bool was_handled(const tg_attempt_facts *facts, const tg_failure *failure) {
    const tg_failures *failures = facts->failures;
    const tg_lifecycle *lifecycle = facts->lifecycle;
    if (!is_childs(failure))
        return false;
    /* Its parent stopped it, unless that parent's next act is to complain of it. */
    if (failure->was_stopped)
        return lifecycle->killed_for || failure + 1 == failures->all + failures->count ||
               !is_relay(failure, failure + 1);
    /* A parent that is killed, or has a fault, has not answered its child. */
    if (!lifecycle->killed_for && !lifecycle->exit.is_by_code &&
        (lifecycle->exit.kind == TG_EXIT_KILLED || lifecycle->exit.kind == TG_EXIT_FAULT))
        return true;
    for (const tg_failure *later = failure + 1; later < failures->all + failures->count; later++) {
        if (is_relay(failure, later))
            return false;
        if (is_childs(later))
            continue;
        if (later->fault.pid || later->vanished)
            return true;
        /* A native fault is too rare to pass over for an exception, and the outcome has room for both. */
        return !failure->fault.pid && later->exception[0] && !tells_of_child(later->exception);
    }
    return false;
}

tg_causes tg_outcome_find_causes(const tg_attempt_facts *facts, tg_text *handled) {
    const tg_failures *failures = facts->failures;
    tg_causes causes = {0};
    tg_text_add(handled, "%s", failures->handled);
    for (const tg_failure *failure = failures->all; failure < failures->all + failures->count; failure++) {
        if (is_refuted(facts, failure))
            continue;
        if (was_handled(facts, failure)) {
            if (failure->exception[0])
                tg_text_add(handled, "%s\n", failure->exception);
            continue;
        }
        /* A child's bare exit code says nothing that its parent's does not. */
        if (is_childs(failure) && !failure->fault.pid && !failure->exception[0] && !failure->vanished)
            continue;
        if (causes.first && is_relay(causes.first, failure)) {
            causes.relay = causes.relay ? causes.relay : failure;
            continue;
        }
        if (!causes.first)
            causes.first = failure;
        if (!causes.fault && failure->fault.pid)
            causes.fault = failure;
        if (!causes.exception && failure->exception[0])
            causes.exception = failure;
    }
    return causes;
}

bool tg_outcome_hides_failure(const tg_attempt_facts *facts) {
    const tg_failures *failures = facts->failures;
    bool child_trainer_failed = false;
    for (const tg_failure *failure = failures->all; failure < failures->all + failures->count; failure++) {
        /* A crash in Python's shutdown comes after the script has done all its work. */
        if (is_refuted(facts, failure) || (failure->phase == TG_PHASE_EXIT && !failure->code))
            continue;
        /* A parent may end its trainer itself, or expect an error of some of its trials. None expects a
         * native fault, or that no training reaches its end. */
        bool is_expected =
            failure->is_nested && !failure->fault.pid && (failure->vanished || failures->has_trained_to_end);
        if (failure->has_stepped && !is_expected)
            return true;
        child_trainer_failed |= failure->has_stepped;
        if (failure->is_nested)
            continue;
        bool never_trained =
            !failures->has_trained_to_end && (facts->loaded_pytorch || facts->trained_before);
        if (child_trainer_failed ||
            (never_trained && facts->ended_at - failure->last_seen < shell_exit_seconds))
            return true;
    }
    return false;
}
