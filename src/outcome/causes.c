/* Which of the failures of the job's processes ended the attempt. The first counts, since what follows is
 * usually its consequence. But a child's failure is its parent's to handle, so it counts only if the parent
 * made nothing of it but a failure of its own. */
#include <string.h>

#include "outcome/parts.h"

/* A shell that ends later than this after its last Python has done other work in between. */
static const double shell_exit_seconds = 5;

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

static bool was_handled(const tg_attempt_facts *facts, const tg_failure *failure) {
    const tg_failures *failures = facts->failures;
    const tg_lifecycle *lifecycle = facts->lifecycle;
    if (!is_childs(failure))
        return false;
    if (failure->was_stopped) /* by its parent, or by somebody who meant it */
        return true;
    /* A parent that is killed, or has a fault, has not answered its child. */
    if (!lifecycle->killed_for && !lifecycle->exit.is_by_code &&
        (lifecycle->exit.kind == TG_EXIT_KILLED || lifecycle->exit.kind == TG_EXIT_FAULT))
        return true;
    for (const tg_failure *later = failure + 1; later < failures->all + failures->count; later++) {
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
