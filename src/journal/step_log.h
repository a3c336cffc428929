/* The records of a run's steps, in memory and in a file of the run folder (docs/reference/formats.md). The
 * file is never flushed, and its failures are ignored: a record that is lost only leaves less to compare. */
#pragma once

#include "model/step.h"
#include "os/path.h"

/* When the log is full, it drops every second record but for its oldest and its newest. */
enum { TG_STEP_LOG_MOST = 131072, TG_STEP_LOG_OLDEST = 1024, TG_STEP_LOG_NEWEST = 100000 };

/* All zeros is a log that has not been opened. */
typedef struct {
    tg_steps steps;
    size_t stored;          /* how many of them the file has */
    bool is_stale;          /* the file has records that the log has dropped */
    char path[TG_PATH_MAX]; /* empty when they stay in memory */
} tg_step_log;

/* Reads this node's file. With a NULL `run_folder` the log has none. An open log stays as it is. */
void tg_step_log_open(tg_step_log *log, const char *run_folder, int node);
void tg_step_log_close(tg_step_log *log);
/* False unless the record follows all the others. */
bool tg_step_log_add(tg_step_log *log, const tg_step *step);
/* Drops the records of this attempt and of later ones. */
void tg_step_log_drop(tg_step_log *log, int32_t attempt);

/* What brings the file up to date. Zero it to start, and use the same one each time. */
typedef struct {
    char path[TG_PATH_MAX];
    tg_steps steps;
    bool replaces, has_failed;
} tg_step_log_update;

/* Returns whether there is anything to write. If so, tg_step_log_write must follow, on any thread. */
bool tg_step_log_take_update(tg_step_log *log, tg_step_log_update *update);
void tg_step_log_write(tg_step_log_update *update);
void tg_step_log_remove_file(tg_step_log *log);
