/* Telling passwords, keys and tokens by their names, so that they are never stored. */
#pragma once

#include <stdbool.h>

/* For a variable or an option. A URL with a password in it is one under any name. */
bool tg_secrets_is_secret(const char *name, const char *value);
/* Adds `command` to a list of words (base/words.h) with each secret as "***", and says whether it had any. */
bool tg_secrets_mask(char ***masked, char *const *command, bool *found);
