/* Whose a file is. */
#pragma once

#include "base/error.h"

/* Whether it is this user's or the administrator's and, where the system has such a mode, not open to all
 * for writing. The error says why not. */
bool tg_owner_is_trusted(const char *path, tg_error *error);
