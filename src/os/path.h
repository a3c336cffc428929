/* Paths, in UTF-8. Every `out` holds TG_PATH_MAX bytes. */
#pragma once

#include "base/error.h"

enum { TG_PATH_MAX = 4096 };

/* Returns the last part of `path`, pointing into it. */
const char *tg_path_name(const char *path);
/* The folder that holds `path`: "." for a bare name. */
void tg_path_parent(char *out, const char *path);
/* Whether the path starts from a root or names a drive, so that no folder can go before it. */
bool tg_path_is_rooted(const char *path);
/* `out` may be `folder`. */
bool tg_path_join(char *out, const char *folder, const char *name, tg_error *error);
/* Makes the path start from the root, and leaves symbolic links as they are. */
bool tg_path_absolute(char *out, const char *path, tg_error *error);
/* Follows the path from the root, through every symbolic link, to where a write would land. The last part
 * need not exist. */
bool tg_path_resolve(char *out, const char *path, tg_error *error);
