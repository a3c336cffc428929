#include "diagnose/reproduction.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "rules/amend.h"

/* Shares of a GPU's memory. A desktop, and the trial's own context, take some of an empty one. */
static const double full = 0.95, empty = 0.5;

static bool says_any(const char *text, const char *const *words) {
    for (; *words; words++)
        if (strstr(text, *words))
            return true;
    return false;
}

static bool is_out_of_memory(const char *error) {
    return says_any(error,
                    (const char *const[]){"out of memory", "OutOfMemory", "can't allocate memory", NULL});
}

static bool is_from_cudnn(const char *error) {
    return says_any(error, (const char *const[]){"CUDNN", "cuDNN", "find an engine", "miopenStatus", NULL});
}

/* PyTorch's own checks of the arguments fail alone too, and that is no bug in a library. */
static bool is_from_a_library(const char *error) {
    static const char *const marks[] = {"_STATUS_",    "CUDA error",      "HIP error",      "cuFFT error",
                                        "a primitive", "INTERNAL ASSERT", "cusolver error", NULL};
    return is_from_cudnn(error) || says_any(error, marks);
}

bool tg_reproduction_is_worth_running(const tg_attempt *attempt) {
    const tg_reproduction *reproduction = &attempt->reproduction;
    tg_cause cause = attempt->verdict.cause;
    /* Those two come from the data, which the script has not got. */
    return reproduction->operation[0] && attempt->outcome.exception[0] &&
           attempt->verdict.confidence != TG_CERTAIN && is_from_a_library(reproduction->error) &&
           !is_out_of_memory(reproduction->error) && cause != TG_CAUSE_CODE_BAD_INDEX &&
           cause != TG_CAUSE_CODE_NUMERICS;
}

/* Messages end in sizes and addresses, and may have been cut. */
static bool is_same_error(const char *one, const char *other) {
    enum { COMPARED = 80 };
    for (int i = 0; i < COMPARED && !isdigit((unsigned char)one[i]); i++)
        if (one[i] != other[i] || !one[i])
            return one[i] == other[i];
    return true;
}

static tg_rerun_result classify(const tg_rerun_findings *found, const char *error, tg_text *detail) {
    bool crashed = found->exit.kind == TG_EXIT_FAULT && found->stage != TG_STAGE_DONE;
    const char *failure = found->error ? found->error : crashed ? found->exit.words : NULL;
    if (found->differences) {
        tg_text_add(detail, "gave other results from the same input in %d of %d repeats", found->differences,
                    found->passes - 1);
        return TG_RERUN_UNSTEADY;
    }
    if (found->stage == TG_STAGE_DONE && !failure)
        return TG_RERUN_PASSED;
    if (!failure || found->stage == TG_STAGE_STARTING) {
        tg_text_add(detail, "%s", found->stopped ? found->stopped : found->exit.words);
        return TG_RERUN_UNFINISHED;
    }
    bool alike = !found->error || is_same_error(found->error, error);
    if (alike && found->passes) {
        int failures = found->failures + crashed;
        tg_text_add(detail, "failed in %d of %d runs on the same input", failures, failures + found->passes);
        return TG_RERUN_UNSTEADY;
    }
    tg_text_add_clean(detail, failure, strlen(failure));
    return is_out_of_memory(failure)          ? TG_RERUN_OUT_OF_MEMORY
           : found->stage == TG_STAGE_CONTROL ? TG_RERUN_NOTHING_WORKS
           : alike                            ? TG_RERUN_FAILED
                                              : TG_RERUN_FAILED_OTHERWISE;
}

void tg_reproduction_classify(const tg_rerun_findings *findings, const char *error, tg_rerun *alone) {
    tg_text detail = TG_TEXT(alone->detail);
    alone->runs = findings->passes + findings->failures;
    alone->result = classify(findings, error, &detail);
}

static bool had_room(const tg_rerun *alone) {
    return tg_gauge_share(alone->memory) <= empty;
}

static bool went_wrong(const tg_rerun *alone) {
    return alone->result == TG_RERUN_UNSTEADY || (alone->result == TG_RERUN_FAILED && had_room(alone));
}

bool tg_reproduction_wants_twin(const tg_rerun *alone) {
    return alone->on_gpu && went_wrong(alone) && had_room(alone);
}

/* What the experiment shows. TG_CAUSE_UNKNOWN leaves the cause as it is. */
typedef struct {
    tg_cause cause;
    tg_confidence confidence;
    const char *meaning;
} conclusion;

static bool considers(const tg_verdict *verdict, tg_cause cause) {
    bool found = verdict->cause == cause;
    for (int i = 0; i < verdict->alternative_count; i++)
        found |= verdict->alternatives[i].cause == cause;
    return found;
}

static double percent(tg_gauge memory) {
    return 100 * tg_gauge_share(memory);
}

static conclusion conclude_from_pass(const tg_attempt *attempt, tg_text *text) {
    const tg_rerun *alone = &attempt->reproduction.alone;
    tg_gauge then = attempt->reproduction.memory;
    tg_gauge_keep_fuller(&then, attempt->outcome.readings.gauges[TG_GAUGE_GPU_MEMORY]);
    tg_text_add(text, "passed %d times", alone->runs);
    if (tg_gauge_share(then) < full || tg_gauge_share(alone->memory) >= full ||
        !considers(&attempt->verdict, TG_CAUSE_RESOURCE_GPU_MEMORY))
        return (conclusion){.meaning =
                                "so its shapes and flags are not enough: the job's data, its state or an "
                                "earlier operation plays a part, or the fault comes and goes"};
    tg_text_add(text, "; in the job it had failed with the GPU %.0f%% full", percent(then));
    return (conclusion){TG_CAUSE_RESOURCE_GPU_MEMORY, TG_LIKELY, "it works when it has room"};
}

static conclusion conclude_from_failure(const tg_attempt *attempt, tg_text *text) {
    const tg_reproduction *reproduction = &attempt->reproduction;
    const tg_rerun *alone = &reproduction->alone, *twin = &reproduction->on_twin;
    tg_cause library = is_from_cudnn(reproduction->error) ? TG_CAUSE_LIBRARY_CUDNN : TG_CAUSE_LIBRARY_RUNTIME;
    bool steady = alone->result == TG_RERUN_FAILED;
    if (steady)
        tg_text_add(text, "%s", alone->runs ? "failed the same way every time" : "crashed");
    else
        tg_text_add(text, "%s", alone->detail);
    if (!had_room(alone)) {
        tg_text_add(text, ", but other programs held %.0f%% of the GPU's memory", percent(alone->memory));
        return (conclusion){.meaning = "so that does not tell a bug from a lack of room"};
    }
    tg_text_add(text, "%s", alone->on_gpu ? ", on a GPU with room" : "");
    if (twin->result == TG_RERUN_PASSED) {
        tg_text_add(text, "; it passed on another card of the same model");
        return (conclusion){TG_CAUSE_HARDWARE_GPU, TG_LIKELY, "the fault stays with this card"};
    }
    if (went_wrong(twin) && had_room(twin)) {
        tg_text_add(text, "; it went wrong on another card of the same model too");
        return (conclusion){library, TG_LIKELY, "it is not the job's data or code, memory, or one card"};
    }
    if (!steady)
        return (conclusion){alone->on_gpu ? TG_CAUSE_HARDWARE_GPU : TG_CAUSE_UNKNOWN, TG_POSSIBLE,
                            "failing hardware does that, and so does a race inside a library"};
    /* One card cannot clear itself of what the driver or the system has said against it. */
    const tg_verdict *verdict = &attempt->verdict;
    bool blamed = verdict->confidence >= TG_LIKELY && verdict->cause != library &&
                  verdict->cause != TG_CAUSE_RESOURCE_GPU_MEMORY;
    return (conclusion){blamed ? TG_CAUSE_UNKNOWN : library, TG_LIKELY,
                        "it needs none of the job's data, code or memory, and simple operations work"};
}

static conclusion conclude(const tg_attempt *attempt, tg_text *text) {
    const tg_rerun *alone = &attempt->reproduction.alone;
    switch (alone->result) {
    case TG_RERUN_PASSED:
        return conclude_from_pass(attempt, text);
    case TG_RERUN_FAILED:
    case TG_RERUN_UNSTEADY:
        return conclude_from_failure(attempt, text);
    case TG_RERUN_OUT_OF_MEMORY:
        tg_text_add(text, "ran out of memory");
        return (conclusion){alone->on_gpu ? TG_CAUSE_RESOURCE_GPU_MEMORY : TG_CAUSE_UNKNOWN, TG_LIKELY,
                            "there is no room for it even without the rest of the job"};
    case TG_RERUN_NOTHING_WORKS:
        tg_text_add(text, "was not reached, since a tiny convolution and product failed first: %s",
                    alone->detail);
        if (tg_gauge_share(alone->memory) >= full)
            return (conclusion){TG_CAUSE_RESOURCE_GPU_MEMORY, TG_LIKELY,
                                "other programs have filled the GPU"};
        /* An install that has carried steps has not been wrong all along. */
        bool open = attempt->verdict.confidence == TG_POSSIBLE && alone->on_gpu;
        return (conclusion){!open                            ? TG_CAUSE_UNKNOWN
                            : attempt->outcome.last_step > 0 ? TG_CAUSE_ENVIRONMENT_DRIVER
                                                             : TG_CAUSE_ENVIRONMENT_LIBRARY_MISMATCH,
                            TG_POSSIBLE, "the trouble is not with this one operation"};
    case TG_RERUN_FAILED_OTHERWISE:
        tg_text_add(text, "failed in another way: %s", alone->detail);
        return (conclusion){.meaning = "that may be the script's own fault, so it shows nothing"};
    default:
        return (conclusion){0};
    }
}

void tg_reproduction_judge(tg_attempt *attempt, const char *script) {
    tg_verdict *verdict = &attempt->verdict;
    char words[sizeof verdict->evidence[0].text];
    tg_text text = TG_TEXT(words);
    tg_text_add(&text, "alone in a fresh process, %s ", attempt->reproduction.operation);
    conclusion shown = conclude(attempt, &text);
    if (!shown.meaning)
        return;
    if (shown.cause == verdict->cause)
        verdict->confidence = shown.confidence > verdict->confidence ? shown.confidence : verdict->confidence;
    else if (shown.cause != TG_CAUSE_UNKNOWN)
        tg_amend_cause(verdict, shown.cause, shown.confidence);
    tg_amend_evidence(verdict, words, shown.meaning);
    if (!went_wrong(&attempt->reproduction.alone))
        return;
    TG_FORMAT(words, "%s %s, which has none of your data or code",
              verdict->cause == TG_CAUSE_HARDWARE_GPU ? "Try other cards with" : "Report it with", script);
    tg_amend_step(verdict, words);
}

bool tg_reproduction_wants_replay(const tg_attempt *attempt) {
    const char *error = attempt->reproduction.error;
    /* When a library's call is the next, its error hides the assert, which only the log then shows. */
    return strstr(error, "device-side assert") ||
           (attempt->verdict.cause == TG_CAUSE_CODE_BAD_INDEX && is_from_a_library(error));
}

void tg_reproduction_name_line(tg_attempt *attempt, const tg_attempt *before) {
    const char *line = attempt->reproduction.line, *earlier = before->reproduction.line;
    char words[sizeof attempt->verdict.evidence[0].text], meaning[sizeof words];
    /* The replay may have met some other failure first. */
    if (!line[0] || !is_from_a_library(attempt->reproduction.error))
        return;
    TG_FORMAT(words, "with blocking launches, it failed at %s", line);
    tg_text text = TG_TEXT(meaning);
    tg_text_add(&text, "this is the line that launched the kernel");
    if (earlier[0] && strcmp(earlier, line) != 0)
        tg_text_add(&text, "; before, the error had only surfaced later, at %s", earlier);
    tg_amend_evidence(&attempt->verdict, words, meaning);
    /* The advice to do what we have just done. */
    tg_verdict *verdict = &attempt->verdict;
    int kept = 0;
    for (int i = 0; i < verdict->next_step_count; i++)
        if (!strstr(verdict->next_steps[i], "CUDA_LAUNCH_BLOCKING"))
            memmove(verdict->next_steps[kept++], verdict->next_steps[i], sizeof *verdict->next_steps);
    verdict->next_step_count = kept;
}
