/* Windows calls a handler on a thread of its own, newest handler first, and ends the process when the last
 * has returned or 5 s have passed. So waiting in ours is all that it takes. */
#include "os/deferred_signals.h"

#include <windows.h>

static tg_deferral_question *ask;

static BOOL WINAPI on_event(DWORD event) {
    ULONGLONG until = GetTickCount64() + 3000; /* the rest is for the job's own handler, and the write-out */
    if (event == CTRL_CLOSE_EVENT)
        for (bool first = true; ask(first) && GetTickCount64() < until; first = false)
            Sleep(10);
    return FALSE;
}

void tg_deferral_start(tg_deferral_question *question, bool in_loader_worker) {
    (void)in_loader_worker;
    bool first = !ask;
    ask = question;
    if (first)
        SetConsoleCtrlHandler(on_event, TRUE);
}

void tg_deferral_end(void) {
}

/* A console's events reach the supervisor too, and nothing else asks a process to stop. */
void tg_deferral_mark_death(int32_t *mark) { // NOLINT(readability-non-const-parameter)
    (void)mark;
}
