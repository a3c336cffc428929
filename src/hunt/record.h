/* A hunt as `hunt --json` prints it and its folder stores it (docs/reference/json.md). */
#pragma once

#include <jansson.h>

#include "hunt/hunt.h"

enum { TG_HUNT_VERSION = 1 };

/* `folder` is as the user would type it. The caller releases the result; NULL when memory has run out. */
json_t *tg_hunt_to_json(const tg_hunt *hunt, const char *folder);
/* Adds the stored trials to a hunt that has none. Refuses those of another command, working folder or
 * variants. */
bool tg_hunt_from_json(tg_hunt *hunt, const json_t *stored, tg_error *error);
