/* Makes the job's files what they were at a mark, once a restarted job has run its top. It runs inside the
 * job, where the files that the top has opened are known. Each rank rewinds the files that it wrote. Nothing
 * is removed or cut unless the newest set of held files has it. */
#pragma once

#include "base/text.h"
#include "ledger/ledger.h"

/* A restart is what a restarted process knows. It owns both ledgers. */
typedef struct {
    const char *files; /* the ledger's folder; borrowed */
    int rank;
    bool takes_strays; /* this rank looks after the files that no rank is known to have written */
    tg_ledger ledger;  /* followed for this rank */
    tg_ledger held;
    const tg_entry *secured; /* for this attempt; as a mark, it stands for the moment of the failure */
    TG_ARRAY(const tg_entry *) cut_short; /* the start marks of the processes that never finished */
} tg_restart;

/* Returns false, with no error text, if nothing was secured for this attempt. Free it either way. */
bool tg_restart_load(tg_restart *restart, const char *files, int attempt, int rank, bool takes_strays,
                     tg_error *error);
void tg_restart_free(tg_restart *restart);

typedef struct {
    const tg_entry *mark;
    const tg_entry *start; /* where the first top ended; may be NULL */
    bool withdraws;        /* files that were made after the mark go, since the job is about to make them */
    bool only_logs;        /* the script has ended without training, so the rest is as it wants it */
    bool all_repeats;      /* all that the job has written in this attempt, it has written before */
    bool skipped_training; /* and some of that was after a training that had finished */
    bool skips_stage;      /* so files come back as copies: mv refuses two links to one file */
    bool only_own;         /* another process has rejoined, so only what this one wrote is left to do */
    const char *process;   /* this one's name if it was cut short and is no rank; else NULL */
    char *const *open;     /* the paths that this process has open for writing, as base/words.h */
    char *const *resume_point; /* the files and folders of that checkpoint, which stay as they are held */
} tg_rewind;

/* Goes on after a failure, and returns the first. */
bool tg_restart_rewind(const tg_restart *restart, const tg_rewind *rewind, tg_error *error);
/* repeats.c. Takes out of the files that a shell adds to what it has now added for the second time. */
void tg_restart_drop_repeats(const tg_restart *restart);
/* Does the same for all that an attempt has added to the job's logs, if it failed before it had rejoined. */
void tg_restart_undo_repeats(const tg_restart *restart);

/* seams.c notes where a restart goes on in a log, since some repeats show only in what it writes later. */

/* Says that the script has resumed itself, and so may write a table's heading again with its first row. */
void tg_restart_note_seams(const tg_restart *restart);
/* Says that the job may have started over, and so may write again all its rows since `start`. */
void tg_restart_note_unsure_seams(const tg_restart *restart, const tg_entry *start);
/* Takes out those repeats, once the run has finished. Rows may be alike by chance, so a log that loses some
 * is first copied to the kept files, with a line in `notices`. */
void tg_ledger_close_seams(const tg_ledger *ledger, const char *own_folder, tg_text *notices);

/* restart.c finds marks. Each function returns NULL if there is no such mark. */

/* Finds an engine's mark for the resume point of that label, attempt, step and time, or with no attempt the
 * label's last. */
const tg_entry *tg_restart_find_labelled(const tg_restart *restart, const char *label, int attempt,
                                         int64_t step, int64_t time_ns);
/* Finds this process's first mark after a time, or the moment of the failure if that came sooner. */
const tg_entry *tg_restart_find_after(const tg_restart *restart, const char *process, int64_t time_ns);
/* Finds where this process first began to train, unless going back there would undo a finished stage. */
const tg_entry *tg_restart_find_start(const tg_restart *restart, const char *process);
/* Returns whether this process was training, and has not finished. */
bool tg_restart_was_cut_short(const tg_restart *restart, const char *process);
/* Returns whether native code wrote something after that mark which may be a checkpoint. */
bool tg_restart_has_unseen_state(const tg_restart *restart, const tg_entry *mark);
/* Returns when the job last changed this file after its top, or 0 if it never did. */
int64_t tg_restart_written_at(const tg_restart *restart, const char *path);
/* Returns whether the process went on from its top's folder to another beside it, as a loop over folds
 * does. */
bool tg_restart_made_a_series(const tg_restart *restart, const char *process);
/* Returns whether this attempt has made again each folder that the process had made before that mark. */
bool tg_restart_made_the_same_folders(const tg_restart *restart, const tg_entry *start);
