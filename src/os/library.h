/* Shared libraries and a thread, for code that runs inside the job and so has no libuv. A library stays
 * loaded for good. Every `out` holds TG_PATH_MAX bytes. */
#pragma once

#include "os/path.h"

/* Loads a library by its path, or by a bare name for the system to look for. Returns NULL when it cannot be
 * loaded. */
void *tg_library_open(const char *name);
/* `function` is the address of a function pointer. */
bool tg_library_find(void *library, const char *name, void *function);
/* The path of the first library in this process whose file name starts with `prefix`. */
bool tg_library_find_loaded(char *out, const char *prefix);
/* The path that a variable holds. False when it is unset or empty. */
bool tg_library_read_variable(char *out, const char *name);
/* Nobody waits for it, and it takes no signal that is meant for the process. */
bool tg_library_start_thread(void (*work)(void));
