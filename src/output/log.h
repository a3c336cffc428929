/* An attempt's output, kept under a size cap: when it is reached, the middle goes. A full disk loses output,
 * nothing more. One thread at a time. */
#pragma once

#include "os/file.h"

typedef struct {
    tg_file file;
    char path[TG_PATH_MAX];
    uint64_t cap, size;
    uint64_t dropped;
} tg_log;

/* A log that failed to open takes bytes and keeps none. */
bool tg_log_open(tg_log *log, const char *path, uint64_t cap, tg_error *error);
void tg_log_write(tg_log *log, const char *bytes, size_t size);
/* If the job has removed the file meanwhile, it comes back. */
void tg_log_close(tg_log *log);
