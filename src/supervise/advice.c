#include "supervise/advice.h"

#include "loop/recorder.h"

static char advice[2000];
static bool is_told;

void tg_advice_keep(const char *lines) {
    TG_FORMAT(advice, "%s", lines);
}

void tg_advice_tell(void) {
    if (!advice[0] || is_told)
        return;
    is_told = true;
    tg_notice("with these lines, a failure costs this loop only its last few seconds:\n%s\n"
              "  Keep its own variables as attributes: Run(..., best=0.0), then run.best",
              advice);
}
