/* Fitting text to a terminal. */
#pragma once

#include "base/text.h"
#include "os/stream.h"

/* Measures the terminal on standard output. Returns false, with a size that cuts nothing, when there
 * is none. */
bool tg_screen_size(tg_terminal_size *size);
/* Adds `size` bytes of a job's text as one clean line, with no newline. Past `columns` it ends in "...". */
void tg_screen_add_line(tg_text *text, const char *bytes, size_t size, int columns);
