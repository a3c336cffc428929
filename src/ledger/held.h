/* The job's files are held as a failure left them, so that no restart can harm them. The supervisor's helper
 * does this work, so requests and answers are plain data.
 *
 * A set is a folder files/held-N, for attempt N, with a link to each file or a copy of it. Its `list` has the
 * ledger's format: a BEGIN entry whose step and pid are the step and the seconds that the failed attempt
 * reached, and a HELD entry for each path, with its size, its time, and in `name` where it is held. A set
 * without its list was never complete, and no job has run since. */
#pragma once

#include "ledger/ledger.h"

#define TG_HELD_LIST "list"

enum { TG_HELD_ROOTS = 32 };
/* A flag that someone sets for the job, or a note that the job leaves for its own restart, is no larger. */
enum { TG_LARGEST_FLAG = 64 };

typedef enum {
    TG_HELD_SECURE, /* before an attempt that follows another */
    TG_HELD_PASS,   /* while one runs: let go of the sets that it has passed */
    TG_HELD_SETTLE, /* after one: the same, but if it never rejoined, undo what its top did */
    TG_HELD_STOP,   /* the run stops: put back what it has not made again */
    TG_HELD_FINISH, /* the run has finished: let go of all */
} tg_held_task;

typedef struct {
    tg_held_task task;
    char run_folder[TG_PATH_MAX], own_folder[TG_PATH_MAX], working_folder[TG_PATH_MAX];
    int32_t attempt;  /* the newest that has started */
    int64_t step;     /* that it reached, or negative */
    double seconds;   /* that it ran */
    bool has_trained; /* it made steps that count, so it is past its top whether or not it said so */
    bool is_disowned; /* all that it did is to be undone, past its top too */
    /* The rest are for securing. */
    double run_started, attempt_ended; /* by the wall clock */
    bool has_shell;                    /* some of the job's processes are no Python that we are inside */
    bool looks_around;                 /* for files that we did not see written; one node does so for all */
    bool starts_over;                  /* so any of its files may be written again */
    char roots[TG_HELD_ROOTS][TG_PATH_MAX]; /* folders that the command names; the rest are empty */
    char command[1 << 16];                  /* with the text of the scripts that it names, */
    char python[1 << 16];                   /* but for those in Python, which are here */
    bool keeps_ledger;                      /* past the finish, since the run may yet go back */
} tg_held_request;

typedef struct {
    bool ok;
    tg_error error;
    char notices[2048];       /* for the user, one a line */
    int64_t next_step;        /* past which a set can go; 0 if none awaits that */
    char newest[TG_PATH_MAX]; /* after securing: the job's newest file that may be a checkpoint, if any */
} tg_held_answer;

void tg_held_serve(const tg_held_request *request, tg_held_answer *answer);

/* Makes the folder in which an attempt keeps what its restart did not put back or repeat, and puts the path
 * of `name` there in `out`. */
bool tg_held_name_kept(char *out, const char *own_folder, int attempt, const char *name);
/* Returns whether the path is as it was held. */
bool tg_held_is_unchanged(const tg_entry *held);
/* Returns whether another of this file's series is there, such as epoch7.pt for epoch3.pt. */
bool tg_held_has_sibling(const char *path);
/* Returns whether we have seen the job do nothing to the file but remove it, at `largest` bytes or fewer.
 * Then native code, a shell or another program wrote it. */
bool tg_held_was_only_removed(tg_path_entries about, int64_t largest);
/* Returns whether the file was a flag for the job, such as an order to stop, which the job has taken away. */
bool tg_held_is_a_taken_flag(const tg_ledger *ledger, const char *path);
/* Returns whether a file that has gone should come back. One that may be another program's does only if its
 * whole series has gone, as when a folder is cleared and not when old checkpoints are thinned out. */
bool tg_held_is_missed(const tg_ledger *ledger, const tg_entry *held);
/* Returns whether the job adds to this file, rather than writing it whole. */
bool tg_held_is_log(tg_path_entries about);
/* The set keeps its own link or copy. */
bool tg_held_put_back(const tg_ledger *ledger, const tg_entry *held, tg_error *error);

/* secure.c */
bool tg_held_secure(const tg_held_request *request, const tg_ledger *ledger, const char *set,
                    tg_held_answer *answer);

/* scan.c. Visits what the job may have written without our hearing of it, until `visit` returns false.
 * `is_jobs` says that it lies in a folder that the job made. */
typedef bool tg_held_visit(void *context, const char *path, const tg_file_info *info, bool is_jobs);
bool tg_held_scan(const tg_held_request *request, const tg_ledger *ledger, tg_held_visit *visit,
                  void *context);
