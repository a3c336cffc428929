/* Whose a file is, and keeping others out of ours. */
#pragma once

#include "base/error.h"

/* Whether it is this user's or the administrator's and, where the system has such a mode, not open to all
 * for writing. The error says why not. */
bool tg_owner_is_trusted(const char *path, tg_error *error);

/* As tg_folder_make and tg_folder_ensure, but a folder that they make is private: only its owner may use it.
 * Parents are made as usual, and what is there already is left as it is. */
bool tg_owner_make_folder(const char *path, tg_error *error);
bool tg_owner_ensure_folder(const char *path, tg_error *error);
/* Makes an empty private file, unless the name is taken. It stays private through a durable write. */
void tg_owner_ensure_file(const char *path);
/* Gives a private folder the permissions that any new folder would have had in its place. */
void tg_owner_open_up(const char *folder);
/* Tells this user from others who share a temporary folder. On Windows each has their own, and this is 0. */
unsigned long tg_owner_user_number(void);
