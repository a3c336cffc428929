/* The job's side of the ledger of its files (ledger/ledger.h), for python/trainguard/_files/ledger.py.
 *
 * A process is in a top from its start until it trains, and again between two training calls. In a restarted
 * attempt it is also replaying, until it has rejoined: what it writes meanwhile it has written before. */
#pragma once

#include "job/job.h"
#include "ledger/rewind.h"

/* ledger.c: hears of changes, just before each. These take any path. Any thread may call them, but in a
 * replay only with the GIL. */

typedef enum {
    TG_WRITE_APPEND,
    TG_WRITE_UPDATE,    /* in place, keeping what is there */
    TG_WRITE_TRUNCATE,  /* in place, from empty */
    TG_WRITE_EXCLUSIVE, /* fails if the file is there */
    TG_WRITE_REPLACE,   /* by a rename */
} tg_write;

/* Each returns whether the job is making a name that did not exist. */
bool tg_job_ledger_write(const char *path, tg_write how);
bool tg_job_ledger_make_folder(const char *path);
bool tg_job_ledger_rename(const char *from, const char *to);
void tg_job_ledger_copy(const char *from, const char *to);
/* Of a file, or of a folder with all in it. */
void tg_job_ledger_remove(const char *path, bool is_folder);
TG_EXPORT void tg_job_ledger_leave(const char *path);
/* The normal path of the job's file that this thread last opened for writing; empty if it has not since. */
TG_EXPORT const char *tg_job_ledger_opened(void);
void tg_job_ledger_forget_opened(void);

/* For the other files. The board is NULL where there is no ledger, and in loader workers. */
tg_files_board *tg_job_ledger_board(void);
/* Fills in who and when. */
void tg_job_ledger_add(tg_entry entry);
void tg_job_ledger_note_folder(const char *path);
/* False for a path that the ledger ignores. With `follows`, through a symbolic link at its end. */
bool tg_job_ledger_normal(char *out, const char *path, bool follows);

/* marks.c. Call these and all below with the GIL. */

/* Says that the process has this file open and has flushed it, for the next mark or rejoin. */
TG_EXPORT void tg_job_ledger_has_open(const char *path, int in_sequence, int appends);
/* Whether the job should call tg_job_ledger_train at this backward pass. */
bool tg_job_ledger_is_due(void);
/* A backward pass, with its loss or a NaN. The first ends the top, and the first after a save is its mark. */
TG_EXPORT void tg_job_ledger_train(double loss);
/* An engine is making a resume point. */
TG_EXPORT void tg_job_ledger_mark(const char *label, int is_final);
/* An engine's training call begins or ends. */
TG_EXPORT void tg_job_ledger_call(int begins);
bool tg_job_ledger_in_top(void);
bool tg_job_ledger_in_call(void);
TG_EXPORT int tg_job_ledger_has_marks(void);
/* How likely a file that the job has written whole is its checkpoint. */
typedef enum { TG_SAVING_REPORT, TG_SAVING_DATA, TG_SAVING_TRACKED } tg_saving;
void tg_job_ledger_want_mark(tg_saving saving);
void tg_job_ledger_add_mark(const char *label, int flags, int64_t fingerprint);
/* The paths that tg_job_ledger_has_open has named, as base/words.h. */
char *const *tg_job_ledger_open_paths(void);
void tg_job_ledger_forget_open_paths(void);

/* shared_logs.c. Each thread watches the logs that it opens. */

void tg_job_shared_logs_opening(const char *normal, bool appends);
void tg_job_shared_logs_step(void);

/* keepsakes.c */

/* The job is writing this file whole. */
void tg_job_keep_in_mind(const char *normal);
/* As a stage ends: the newest of those, for a shell that will move them again once the stage is skipped. */
void tg_job_keep_results(void);
/* A script that has resumed itself may have forgotten its best score or its history. Call this before it
 * replaces or removes a file. Returns whether the kept file may share its inode. */
bool tg_job_keep_forgotten(const char *normal, const tg_file_info *info);

/* rejoin.c */

/* When this process rejoined from a checkpoint of the script's own; 0 if it has not. */
int64_t tg_job_ledger_own_resume_ns(void);

/* True of a standby too. */
TG_EXPORT int tg_job_ledger_is_restart(void);
TG_EXPORT int tg_job_ledger_is_replaying(void);
/* Makes the files those of an engine's resume point, or of the end of the finished call with that label. With
 * `rejoins`, the replay ends here. */
TG_EXPORT void tg_job_ledger_rewind(const char *label, int rejoins);
/* For a job that no engine resumes: ends the replay, at the mark that the job itself seems to go on from. */
void tg_job_ledger_rejoin_unaided(double loss, bool script_has_ended);
/* The top has read a file, or has only asked after it. */
void tg_job_ledger_note_use(const char *normal, bool is_read);
/* NULL unless this is a restart. It is loaded once, and again by each rewind. */
const tg_restart *tg_job_ledger_restart(void);
/* Whether this folder or reading is that of a training which has finished, and which the script may skip by
 * itself. The next training must not take it for its own. */
bool tg_job_ledger_may_skip(const tg_entry *entry);
/* Whether the job had removed this file after the mark that it rejoined at, and will again. */
bool tg_job_ledger_removes_again(const char *normal);

typedef enum { TG_STAGE_RUN, TG_STAGE_SKIP, TG_STAGE_REHEARSE } tg_stage;
/* As a process starts that is no rank or worker. `digest` is of its exact command and variables. It is to be
 * skipped if it finished in an earlier attempt, or if its output is needed, run without counting. */
TG_EXPORT int tg_job_ledger_begin_stage(int64_t digest, int output_is_needed);
/* As its script ends well. The rest happens once Python has closed its files. */
TG_EXPORT void tg_job_ledger_end_stage(void);
/* In its place, for a rank or a worker. */
TG_EXPORT void tg_job_ledger_begin_child(void);
/* Whether the supervisor has the variable with this digest too. */
TG_EXPORT int tg_job_ledger_inherits(int64_t variable);
TG_EXPORT int tg_job_ledger_is_past_resume_point(void);
TG_EXPORT int64_t tg_job_ledger_output(void);

/* places.c: a replayed top finds the world as the first one did. */

/* Whether to say that this folder does not exist, since the top is yet to make it. */
TG_EXPORT int tg_job_places_hides(const char *path);
/* The names of such folders in this one, each followed by a slash. */
TG_EXPORT const char *tg_job_places_hidden_in(const char *path);
/* Whether making this folder is to succeed, though an earlier attempt has made it. `is_dated` says that it
 * would have had another name without us. */
TG_EXPORT int tg_job_places_makes_again(const char *path, int is_dated);
/* Something in it is being used, so the job knows that it exists. */
void tg_job_places_reveal(const char *normal);
/* What an earlier attempt read at this place of its top, if that went into a name; else NULL. */
TG_EXPORT const char *tg_job_places_reading(const char *place);
TG_EXPORT void tg_job_places_keep_reading(const char *place, const char *value);

/* save_audit.c. Starts to hear of what Python does to files. `on_name` is called with each new name that the
 * job makes, and each command that it starts. False if Python refuses. */
TG_EXPORT int tg_job_audit_start(void *on_name, int write_flags, int append, int truncate, int exclusive);
/* Whether `on_name` is wanted at present. */
TG_EXPORT void tg_job_audit_want_names(int wanted);
