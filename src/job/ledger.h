/* The job's side of the ledger of its files (ledger/ledger.h), for python/trainguard/_files/.
 *
 * A process is in a top from its start until it trains, and again between two training calls. In a restarted
 * attempt it is also replaying, until it has rejoined: what it writes meanwhile, it has written before.
 *
 * Each file below owns its state, and calls only those above it. A normal path is one that
 * tg_job_ledger_normal gave. */
#pragma once

#include "job/job.h"
#include "ledger/rewind.h"

/* ledger.c adds entries. Any thread may call it. */

/* Returns NULL where there is no ledger, and in loader workers. */
tg_files_board *tg_job_ledger_board(void);
/* Returns whether the attempt is a restart. A standby's always is. */
TG_EXPORT int tg_job_ledger_is_restart(void);
/* Returns whether the resume point belongs to a finished stage that this attempt has skipped. */
TG_EXPORT int tg_job_ledger_has_skipped_resume_point(void);
/* Returns whether it has, or some process has rejoined. */
TG_EXPORT int tg_job_ledger_is_past_resume_point(void);
/* Returns whether the supervisor has the variable with this digest too. */
TG_EXPORT int tg_job_ledger_inherits(int64_t variable);
TG_EXPORT int64_t tg_job_ledger_output(void);
/* Returns whether the run folder answers. Ask before any other use of it, which would wait without a
 * limit. */
bool tg_job_ledger_answers(void);
/* Fills in who made the entry and when, and appends it. */
void tg_job_ledger_add(tg_entry entry);
void tg_job_ledger_add_folder(const char *normal, bool is_training);
/* Returns false for a path that the ledger ignores. With `follows`, a symbolic link at its end is
 * followed. */
bool tg_job_ledger_normal(char *out, const char *path, bool follows);
/* Returns the path as a message shows it, which is from the working folder if it lies there. */
const char *tg_job_ledger_shown(const char *path);
/* Returns whether the ledger has yet to hear of such a change since the last mark (job/background.h has
 * dates). */
bool tg_job_ledger_is_first_change(const char *path, bool replaces, int64_t date);
/* Says that no resume is to cut or remove this file, or any in this folder. */
TG_EXPORT void tg_job_ledger_leave(const char *path);

/* shared_logs.c has each thread watch the logs that it opens for another program's rows. */

void tg_job_shared_logs_opening(const char *normal, bool watches);
void tg_job_shared_logs_step(void);

/* piped_logs.c notes the files that the process's output reaches through a pipeline. Call it with the GIL, at
 * a rejoin and before each mark. `resumes` says that this output goes on from an earlier attempt's. */
void tg_job_piped_logs_note(bool resumes);

/* marks.c knows when a mark is due, and makes it. Call it, and the next three files, with the GIL. */

/* Says that the process has this file open and has flushed it, for the next mark or rejoin. */
TG_EXPORT void tg_job_ledger_has_open(const char *path, int in_sequence, int appends);
char *const *tg_job_ledger_open_paths(void);
void tg_job_ledger_forget_open_paths(void);
/* How likely it is that a file which the job has written whole is its checkpoint. */
typedef enum { TG_SAVING_REPORT, TG_SAVING_DATA, TG_SAVING_TRACKED } tg_saving;
void tg_job_ledger_want_mark(tg_saving saving);
/* Returns whether the job should call tg_job_ledger_train at this backward pass. */
bool tg_job_ledger_is_due(void);
/* Takes note of that call, and returns whether it is the first since a top. */
bool tg_job_ledger_end_top(void);
void tg_job_ledger_add_mark(const char *label, int flags, int64_t fingerprint);
TG_EXPORT int tg_job_ledger_has_marks(void);
/* Says that an engine's training call begins or ends. */
TG_EXPORT void tg_job_ledger_call(int begins, int marks_saves);
bool tg_job_ledger_in_call(void);
/* Whether the script's own checkpoints get marks now: outside a call, and in one that may fall back to them.
 */
bool tg_job_ledger_marks_saves(void);
bool tg_job_ledger_in_top(void);

/* replay.c follows a restarted process until it rejoins. */

/* A rank or a worker calls the first as it starts. Any other process calls the second, which returns whether
 * the failure cut its training short. */
TG_EXPORT void tg_job_ledger_begin_child(void);
bool tg_job_replay_begin(void);
/* Says that the process runs a finished stage again only for its output, and so must not rejoin. */
void tg_job_replay_rehearse(void);
TG_EXPORT int tg_job_ledger_is_replaying(void);
/* Returns the resume point, or NULL if there is none or it belongs to a stage that has been skipped. */
const tg_resume_point *tg_job_replay_point(void);
/* These return what earlier attempts did, or NULL. The first reads that once, the second has it only while
 * the process replays, and the third reads it afresh. */
const tg_restart *tg_job_ledger_restart(void);
const tg_restart *tg_job_ledger_replayed(void);
const tg_restart *tg_job_replay_reload(void);
/* Says that the top has read a file, or has only asked after it. */
void tg_job_ledger_note_use(const char *normal, bool is_read);
/* Says that a backward pass begins, with its loss or a NaN. The first ends the top, and the first after a
 * save is that save's mark. */
TG_EXPORT void tg_job_ledger_train(double loss);
/* Says that an engine is making a resume point. */
TG_EXPORT void tg_job_ledger_mark(const char *label, int is_final);
/* Makes the files those of an engine's resume point, or of the end of the finished call with that label. With
 * `rejoins`, the replay ends here. */
TG_EXPORT void tg_job_ledger_rewind(const char *label, int rejoins);
/* Ends the replay of a job that no engine resumes, at the mark that the job itself seems to go on from. */
void tg_job_replay_rejoin_unaided(double loss, bool script_has_ended);
/* A rejoin has two halves. `point` is NULL unless the job goes on from there. `restart` and `mark` are NULL
 * if the ledger cannot be read. */
void tg_job_replay_rewind(const tg_restart *restart, const tg_resume_point *point, tg_rewind rewind);
void tg_job_replay_end(const tg_restart *restart, const tg_entry *mark, int flags);
/* Returns when this process rejoined from a checkpoint of the script's own, or 0. */
int64_t tg_job_ledger_own_resume_ns(void);
/* Returns whether this folder or reading is that of a finished training, which the script may skip by itself.
 * The next training must not take it for its own. */
bool tg_job_ledger_may_skip(const tg_entry *entry);
/* Returns whether the job had removed this file in the steps that it now repeats, and so will again. */
bool tg_job_ledger_removes_again(const char *normal);

/* stages.c skips the processes that had finished. */

typedef enum { TG_STAGE_RUN, TG_STAGE_SKIP, TG_STAGE_REHEARSE } tg_stage;
/* Returns the tg_stage of a process that is starting. `digest` is of its exact command and variables. */
TG_EXPORT int tg_job_ledger_begin_stage(int64_t digest, int output_is_needed);
/* Says that the stage is writing this file whole. Any thread may call it. */
void tg_job_stage_note_result(const char *normal);
/* Says that the script has ended well. The stage finishes once Python has closed its files. */
TG_EXPORT void tg_job_ledger_end_stage(void);
/* Says that the job goes on to other work, and so has accepted whatever came of the training before. */
TG_EXPORT void tg_job_move_on(void);

/* replayed_folders.c lets a replayed top find the world as the first one did. */

/* Returns whether to say that this folder does not exist, since the top is yet to make it. */
TG_EXPORT int tg_job_places_hides(const char *path);
/* Returns the names of such folders in this one, each followed by a slash. */
TG_EXPORT const char *tg_job_places_hidden_in(const char *path);
/* Returns whether making this folder is to succeed, though an earlier attempt has made it. `is_dated` says
 * that it would have had another name without us. */
TG_EXPORT int tg_job_places_makes_again(const char *path, int is_dated);
/* Says that the job uses this path, and so knows that the folders above it exist. */
void tg_job_places_reveal(const char *normal);
/* Returns what an earlier attempt read at this place of its top, if that went into a name, or else NULL. */
TG_EXPORT const char *tg_job_places_reading(const char *place);
TG_EXPORT void tg_job_places_keep_reading(const char *place, const char *value);

/* changes.c hears of each change just before it happens, by any path. Any thread may call it, but in a replay
 * only with the GIL. */

typedef enum {
    TG_WRITE_APPEND,
    TG_WRITE_UPDATE,    /* in place, keeping what is there */
    TG_WRITE_TRUNCATE,  /* in place, from empty */
    TG_WRITE_EXCLUSIVE, /* fails if the file is there */
    TG_WRITE_REPLACE,   /* by a rename */
} tg_write;

/* These three return whether the job is making a name that did not exist. */
bool tg_job_ledger_write(const char *path, tg_write how);
bool tg_job_ledger_make_folder(const char *path);
bool tg_job_ledger_rename(const char *from, const char *to);
void tg_job_ledger_copy(const char *from, const char *to);
void tg_job_ledger_remove(const char *path, bool is_folder);
/* Returns the normal path of the job's file that this thread last opened for writing, or an empty text. */
TG_EXPORT const char *tg_job_ledger_opened(void);
void tg_job_ledger_forget_opened(void);

/* audit.c hears from Python what it does to files. */

/* Returns false if Python refuses. While names are wanted, `on_name` is called with each new name that the
 * job makes, and each command that it starts. */
TG_EXPORT int tg_job_audit_start(void *on_name, int write_flags, int append, int truncate, int exclusive);
TG_EXPORT void tg_job_audit_want_names(int wanted);
