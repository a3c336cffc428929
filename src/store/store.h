/* The store of a run's generations, as the supervisor uses it. Requests and answers are plain data, because
 * an update reads and copies whole checkpoints and so runs in a helper process. */
#pragma once

#include "formats/verify.h"
#include "model/plan.h"
#include "model/trends.h"

enum { TG_STORE_PATTERNS = 16 };

/* A moment of the run; none while `attempt` is 0. */
typedef struct {
    int32_t attempt;
    int64_t step;
} tg_store_moment;

typedef struct {
    char run_folder[TG_PATH_MAX];
    char patterns[TG_STORE_PATTERNS][TG_PATH_MAX]; /* --checkpoint, from the root; the rest are empty */
    int32_t keep;                                  /* how many generations */
    uint64_t budget;                               /* bytes; 0 for a share of the free space */
    double settled;  /* by the wall clock: no process of the job was alive then, and all was taken in */
    int32_t attempt; /* the newest; 0 before the first */
    int64_t step;    /* its newest step, or TG_NO_STEP */
    /* When the job last went on to other work, or 0. The NaNs that it saved before then are its results. */
    int64_t moved_on_ns;
    /* No process of the job is alive. Take in what it left, check the newest generations again, and put the
     * files of the one to resume from back where the job wrote them. */
    bool restore;
    /* With `restore`: the data of large checkpoints from before a snapshot may be left to a later update. */
    bool hurries;
    /* With `restore`: this attempt started over, so nothing that it saved counts. */
    bool disown_attempt;
    /* In place of `restore`: the run has finished. Verify the job's last files and empty the store; only if
     * one of them is damaged does the last good generation stay. */
    bool finished;
    bool diverged; /* with `finished`: its loss ended as NaN, so its last healthy snapshot stays too */
    /* With `restore`: a healthy snapshot in memory, and the folders that snapshots are on their way into. */
    tg_resume_point in_memory;
    int64_t being_written[2];
    bool no_snapshots;       /* an adapter's generation ranks above them, however old */
    bool passes_over_script; /* what we kept of a loop that we followed unasked stays, but is not chosen */
    /* The last generation up to each of these stays, beside the usual few: the first is where the loss last
     * jumped, and the second where it may be jumping now. They outlast the run's finish too. */
    tg_store_moment jump, calm;
    bool names_calm; /* answer with the generation that stays for `calm` */
    bool goes_back;  /* with `restore`: nothing that was saved after `jump` counts */
} tg_store_request;

typedef struct {
    tg_resume_point newest;         /* that is whole */
    tg_resume_point own, of_script; /* the job's newest checkpoint, and our newest state of such a loop */
    bool failed;                    /* there is a generation, but it could not be put back */
    bool has_put_off;               /* some verifying, as `hurries` allows */
    char notices[4096];             /* for the user, one a line: what was damaged, moved aside or not kept */
    tg_tensor_set nan;              /* those that `newest` has, if it is a snapshot's file */
    tg_kept_state calm;
} tg_store_answer;

/* Takes in new saves, verifies them, and drops spare generations. */
void tg_store_update(const tg_store_request *request, tg_store_answer *answer);

/* Changes whenever an update may have new work. Only lists and describes files, so it is cheap enough to call
 * every second. */
uint64_t tg_store_stamp(const tg_store_request *request);
