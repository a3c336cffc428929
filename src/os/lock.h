/* A lock that the system releases when its holder dies. Closing the file releases it too. */
#pragma once

#include "os/file.h"

/* Never waits: fails with TG_ERROR_BUSY when another process holds it. */
bool tg_lock_take(tg_file *lock, const char *path, tg_error *error);
/* Takes the lock, and tries again for up to `seconds` while another process holds it. */
bool tg_lock_await(tg_file *lock, const char *path, double seconds, tg_error *error);
/* Does not disturb a process that is taking it. */
bool tg_lock_is_held(const char *path);
