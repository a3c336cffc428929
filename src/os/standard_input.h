/* The job shares our standard input, and a restart must find there what the first attempt did: a script, as
 * in `python - < train.py`, or data. Nothing is taken from it, since a shell loop around us may be reading
 * it. */
#pragma once

#include <stdbool.h>

/* Notes where standard input stands. Call it once, before the first attempt. */
void tg_standard_input_mark(void);
/* Puts back what has been read since. Returns false when that came through a pipe, and we have no
 * whole copy. */
bool tg_standard_input_rewind(void);
