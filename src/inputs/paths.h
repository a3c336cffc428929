/* What a file's path says about whether it can be one of a run's inputs. Pure. */
#pragma once

#include <stdbool.h>

typedef enum {
    TG_LANGUAGE_OTHER,
    TG_LANGUAGE_PYTHON,
    TG_LANGUAGE_SHELL,
    TG_LANGUAGE_SCRIPT,   /* in another language */
    TG_LANGUAGE_SETTINGS, /* YAML, TOML and the like, which people write */
    TG_LANGUAGE_PLAIN,    /* JSON, text or no ending: as often data or a program's output */
} tg_inputs_language;

tg_inputs_language tg_inputs_language_of(const char *path);
/* Whether `path`, from the root, is the user's own, and not the system's, a library's or a cache's. */
bool tg_inputs_is_users(const char *path, const char *working_folder);
/* If `path` is the first file of an installed package or module, returns its part from that name on.
 * Otherwise returns NULL. */
const char *tg_inputs_package_of(const char *path);
/* Whether the file's name suggests that it holds a secret, whatever its content looks like. */
bool tg_inputs_is_named_as_secret(const char *path);
/* The part of `path` below the working folder, or all of it. */
const char *tg_inputs_shown(const char *path, const char *working_folder);
