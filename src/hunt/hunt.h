/* A hunt: one command run many times, each a trial, to measure a rare failure (docs/reference/diagnosis.md).
 * This is all that is known of one, and the decisions that follow from it. Pure. A tg_hunt owns all that it
 * points to. */
#pragma once

#include "hunt/statistics.h"
#include "model/history.h"

enum { TG_HUNT_VARIANTS = 9 }; /* the baseline included */

typedef struct {
    char name[600];
    char **variables, **remedies; /* base/words.h */
} tg_variant;

typedef struct {
    int number; /* what {run} was */
    int variant;
    tg_ended ended; /* never interrupted: such a trial is no part of the hunt */
    int64_t last_step;
    tg_phase phase;
    double seconds, silences[TG_PHASE_COUNT];
    double silent_seconds; /* of a hang */
    bool limit_given;      /* by --hang-after */
    bool remedy_idle;      /* a remedy of its variant never took effect */
    uint64_t fingerprint;
} tg_hunt_trial;

/* The failures of one fingerprint, as the newest showed itself. */
typedef struct {
    uint64_t fingerprint;
    int trial;
    char summary[600];
    tg_verdict verdict;
} tg_hunt_failure;

typedef struct {
    tg_settings settings; /* the command, working folder, checkpoints, watches and hang_after */
    int runs;             /* of each variant */
    tg_count earlier;     /* the user's own count from before a change; no runs if there is none */
    tg_variant variants[TG_HUNT_VARIANTS]; /* the first is the baseline */
    int variant_count;

    tg_hunt_trial *trials;
    tg_hunt_failure *failures;
    int trial_count, failure_count;
    char shared[400]; /* a checkpoint that a trial left where later ones would find it */

    tg_run_state state;
    int exit_code;     /* unless it has finished */
    char reason[2000]; /* the same */
} tg_hunt;

/* What the trials that finished say of a healthy one. */
typedef struct {
    int finished[TG_HUNT_VARIANTS], all_finished;
    bool stepping;
    double silences[TG_PHASE_COUNT], longest_silence;
} tg_hunt_pace;

typedef struct {
    tg_count count;
    int undecided, remedy_idle;
} tg_hunt_tally;

typedef enum { TG_DIFFERENCE_UNDECIDED, TG_DIFFERENCE_LOWER, TG_DIFFERENCE_HIGHER } tg_hunt_difference;

/* A variant against the baseline, or the baseline against the earlier count. */
typedef struct {
    double p, adjusted_p;
    tg_hunt_difference difference;
    int runs_needed; /* in all, if undecided; 0 when no feasible number would do */
} tg_hunt_comparison;

/* These return false when memory has run out. A failure replaces the earlier failure with its fingerprint. */
bool tg_hunt_add_trial(tg_hunt *hunt, const tg_hunt_trial *trial);
bool tg_hunt_add_failure(tg_hunt *hunt, const tg_hunt_failure *failure);
void tg_hunt_free(tg_hunt *hunt);

/* Picks, by `random`, a variant among those with the fewest trials. Returns -1 when all have had
 * their runs. */
int tg_hunt_next_variant(const tg_hunt *hunt, uint32_t random);
tg_hunt_pace tg_hunt_learn(const tg_hunt *hunt);
/* Sets `hang_after` and `hunt` for the variant's next trial. */
void tg_hunt_limits(const tg_hunt *hunt, int variant, tg_settings *settings);
/* Whether we ended it for a silence that we cannot show to be unhealthy. It is then left out of the rate. */
bool tg_hunt_is_undecided(const tg_hunt_pace *pace, const tg_hunt_trial *trial);
bool tg_hunt_has_failed(const tg_hunt_pace *pace, const tg_hunt_trial *trial);
tg_hunt_tally tg_hunt_count(const tg_hunt *hunt, int variant);
/* Fills in a comparison for each variant. The baseline gets one only if there is an earlier count. */
void tg_hunt_compare(const tg_hunt *hunt, tg_hunt_comparison comparisons[TG_HUNT_VARIANTS]);
int tg_hunt_exit_code(const tg_hunt *hunt);
