/* Between our UTF-8 and the system's UTF-16. A failure sets the thread's last error. */
#pragma once

#include <wchar.h>

#include "os/path.h"

/* `capacity` counts characters, the closing NUL included. */
bool tg_wide_from_text(wchar_t *out, size_t capacity, const char *text);
bool tg_wide_to_text(char *out, size_t capacity, const wchar_t *wide);
/* Returns a wide copy of `text` for the caller to free, or NULL. */
wchar_t *tg_wide_copy(const char *text);

/* Makes a wide path from the root, with the \\?\ that lifts the limit of 260 characters. Each `out` holds
 * TG_PATH_MAX. */
bool tg_wide_from_path(wchar_t *out, const char *path);
/* Turns a wide path back into UTF-8, without the prefix. */
bool tg_wide_to_path(char *out, const wchar_t *wide);
