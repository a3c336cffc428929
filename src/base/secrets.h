/* Keeps passwords, keys and tokens out of all that we store or send. It goes by names and shapes
 * (base/secret_search.h). The in-job library links this too, so it needs no other library. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define TG_SECRET_MASK "***"

/* Whether a variable's value is a secret, or has one in it. */
bool tg_secrets_is_secret(const char *name, const char *value);
/* Whether the content of a source or configuration file spells a secret out. One that it only fetches, as in
 * `api_key = os.environ["KEY"]`, does not count. */
bool tg_secrets_in_text(const char *text, size_t size);
/* Adds `command` to a list of words (base/words.h) with each secret masked, and says whether it had any. */
bool tg_secrets_mask(char ***masked, char *const *command, bool *found);
