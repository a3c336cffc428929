/* A minidump of another process, for a debugger. Only Windows has them: elsewhere the system writes core
 * dumps itself. Writing one stops the process meanwhile, and can block or crash, so do it in a helper. */
#pragma once

#include "base/error.h"
#include "os/fault.h"

bool tg_dump_is_supported(void);
/* `fault` is the one that the process is waiting in, or NULL. After a failure there is no file. */
bool tg_dump_write(int64_t pid, const tg_fault *fault, const char *path, tg_error *error);
/* Lets the process run again after the dump's writer was killed, which leaves it stopped. */
void tg_dump_release(int64_t pid);
