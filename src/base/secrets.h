/* Keeps passwords, keys and tokens out of all that we store or send. It goes by names and shapes
 * (base/secret_search.h), and by the values that it has learned (base/secret_values.h). The in-job library
 * links this too, so it needs no other library. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define TG_SECRET_MASK "***"

/* These learn the secrets in a variable and in a command, which from then on are masked by value too. */
void tg_secrets_learn_variable(const char *name, const char *value);
void tg_secrets_learn_command(char *const *command);

/* Whether a variable's value is a secret, or has one in it. */
bool tg_secrets_is_secret(const char *name, const char *value);
/* Whether the content of a source or configuration file spells a secret out. One that it only fetches, as in
 * `api_key = os.environ["KEY"]`, does not count. */
bool tg_secrets_in_text(const char *text, size_t size);

/* Adds `command` to a list of words (base/words.h) with each secret masked, and says whether it had any. */
bool tg_secrets_mask(char ***masked, char *const *command, bool *found);
/* Masks a stored command as `masked` is, so that the two are equal if they differ only in their secrets. An
 * earlier release masked some things that we do not, and missed others. */
bool tg_secrets_mask_alike(char ***stored, char *const *masked);
/* What a job printed or raised, masked. The caller frees it; NULL without memory. */
char *tg_secrets_mask_text(const char *text);
/* Masks an array's text in place. When memory runs out, the array is emptied. */
#define TG_SECRETS_HIDE(array) tg_secrets_hide(array, sizeof(array))
void tg_secrets_hide(char *text, size_t capacity);
