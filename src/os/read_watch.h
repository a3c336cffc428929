/* Has any process read this file, or a file in this folder? It shows that a job, in whatever language, has
 * picked its checkpoint up. */
#pragma once

#include "os/file.h"

typedef enum { TG_READ_UNKNOWN, TG_READ_NOT_YET, TG_READ_SEEN, TG_READ_OVERWRITTEN } tg_read_state;

typedef struct {
    tg_file handle;
    tg_read_state state; /* stays unknown where the system cannot tell */
} tg_read_watch;

void tg_read_watch_start(tg_read_watch *watch, const char *path);
tg_read_state tg_read_watch_check(tg_read_watch *watch);
void tg_read_watch_stop(tg_read_watch *watch);
