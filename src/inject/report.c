/* How the injected library reaches the supervisor. */
#include "inject/inject.h"
#include "os/library.h"

static void (*remedied)(const char *name, int took_effect, const char *detail);

void tg_inject_report(const char *remedy, bool took_effect, const char *format, ...) {
    tg_text text = TG_TEXT_OF(300);
    TG_TEXT_ADD_ARGUMENTS(&text, format);
    if (remedied)
        remedied(remedy, took_effect, text.data);
}

/* Through libtrainguard, which a Python job has attached already. In any other, attaching also brings the
 * fault handlers that say whether a crash was in the driver. */
void tg_inject_join_supervisor(void) {
    char path[TG_PATH_MAX];
    void *library = tg_library_read_variable(path, "TRAINGUARD_LIBRARY") ? tg_library_open(path) : NULL;
    int (*attempt)(void);
    const char *(*attach)(void);
    if (tg_library_find(library, "tg_job_attempt", &attempt) &&
        tg_library_find(library, "tg_job_attach", &attach) && (attempt() > 0 || !attach()))
        tg_library_find(library, "tg_job_remedied", &remedied);
}
