/* Takes secrets (base/secrets.h), and if asked people and machines, out of text that is about to be shared.
 * It goes by shapes and by the names that it is given, so it can miss some. */
#pragma once

#include "base/error.h"

typedef struct tg_scrubber tg_scrubber;

/* Lists of words (base/words.h). */
typedef struct {
    bool anonymous; /* these go, and so does any home folder or address */
    char **users, **homes, **hosts;
} tg_scrub_names;

/* Keeps no pointer into `names`. NULL on failure. */
tg_scrubber *tg_scrub_open(const tg_scrub_names *names, tg_error *error);
/* `text` is clean (base/text.h). The result lasts until the next call. A text that cannot be searched to its
 * end is left out whole. */
const char *tg_scrub(tg_scrubber *scrubber, const char *text);
void tg_scrub_close(tg_scrubber *scrubber);
