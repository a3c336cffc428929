/* A hunt as people read it, in whole lines. `folder` is the hunt's, as the user would type it. */
#pragma once

#include "base/text.h"
#include "hunt/hunt.h"

/* Adds one line on the newest trial. */
void tg_hunt_describe_progress(tg_text *text, const tg_hunt *hunt);
/* A few lines, or none if no trial of it counts. */
void tg_hunt_describe_failure(tg_text *text, const tg_hunt *hunt, int index, const char *folder);
/* The rates, and what they do and do not show. */
void tg_hunt_describe_result(tg_text *text, const tg_hunt *hunt, const char *folder);
