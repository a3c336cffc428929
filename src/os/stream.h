/* What the job writes to in place of our standard output or error, so that we can keep a copy. */
#pragma once

#include "os/file.h"

/* A terminal of the same size if `like` is a terminal, else a pipe. Bytes pass unchanged. Once every writer
 * has closed `theirs`, reading `ours` gives the end or an error. */
bool tg_stream_open(tg_file like, tg_file *ours, tg_file *theirs, tg_error *error);
void tg_stream_resize(tg_file ours, tg_file like);
/* Leaves a process behind that copies from `ours` to `destination` until the last writer has gone. Windows
 * has none, so there the writers meet a closed pipe once we have gone. */
void tg_stream_relay_for_ever(tg_file ours, tg_file destination);
/* Whether both lead to one place, as on a terminal or after 2>&1. */
bool tg_stream_is_same(tg_file first, tg_file second);

typedef struct {
    int columns, lines;
} tg_terminal_size;

/* False when it is no terminal, or one that does not know. */
bool tg_stream_size(tg_file terminal, tg_terminal_size *size);
/* In the job: whether this is a pipe that we pass on to a terminal, where the system has nothing better. */
bool tg_stream_poses_as_terminal(tg_file file, tg_terminal_size *size);

/* Leads this process's three standard streams to nowhere. `*errors` leads where standard error did. */
bool tg_stream_detach(tg_file *errors, tg_error *error);
