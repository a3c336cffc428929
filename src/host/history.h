/* What this user's earlier attempts and runs met with on this machine (docs/reference/formats.md). It only
 * sharpens verdicts, so a failure to read or write it is no error. For one thread of a process. */
#pragma once

#include "model/past.h"

enum { TG_HOST_HISTORY_VERSION = 1 };

typedef struct {
    char name[256], processor[160];
    tg_cores cores; /* as this process first found them */
} tg_host_identity;

const tg_host_identity *tg_host_identify(void);
/* Makes the path of a file in the history's folder, which may not exist yet. `path` holds
 * TG_PATH_MAX bytes. */
bool tg_host_history_path(char *path, const char *name, tg_error *error);

/* Fills in the newest, newest first, and returns how many. */
int tg_host_history_read(tg_past_failure failures[TG_HOST_HISTORY_FAILURES]);
void tg_host_history_add(const tg_past_failure *failure);

/* The sum of what was added after the time `since`. */
void tg_host_core_usage_read(tg_host_core_usage *usage, double since);
void tg_host_core_usage_add(const tg_host_core_usage *usage, double now);

typedef struct {
    double time; /* 0 if there was none */
    bool not_run;
} tg_past_test;

/* Returns the newest record of the hardware test of this name ("ram", "cpu 4") under `run`. */
tg_past_test tg_host_test_read(const char *name);
bool tg_host_test_add(const char *name, tg_past_test test);

/* All of the above, and the fences: for a machine whose hardware has been replaced. */
bool tg_host_history_forget(tg_error *error);
