/* The job shares our console, which tells every process on it of Ctrl-C, Ctrl-Break and its closing. */
#include "os/signals.h"

#include <windows.h>

#include "os/error.h"

static struct {
    tg_signal_callback *callback;
    void *context;
    SRWLOCK telling;
} state = {.telling = SRWLOCK_INIT};

const char *tg_signal_name(tg_signal signal) {
    return signal == TG_SIGNAL_INTERRUPT ? "Ctrl-C"
           : signal == TG_SIGNAL_QUIT    ? "Ctrl-Break"
           : signal == TG_SIGNAL_HANGUP  ? "the closing of its window"
                                         : "a request to stop";
}

int tg_signal_exit_code(tg_signal signal) {
    (void)signal;
    return (int)STATUS_CONTROL_C_EXIT;
}

static BOOL WINAPI on_event(DWORD event) {
    tg_signal signal = event == CTRL_C_EVENT       ? TG_SIGNAL_INTERRUPT
                       : event == CTRL_BREAK_EVENT ? TG_SIGNAL_QUIT
                                                   : TG_SIGNAL_HANGUP;
    AcquireSRWLockExclusive(&state.telling);
    state.callback(state.context, signal, true);
    ReleaseSRWLockExclusive(&state.telling);
    /* Windows ends us when this returns, and after about 5 s in any case. We want them for the journal. */
    if (signal == TG_SIGNAL_HANGUP)
        Sleep(INFINITE);
    return TRUE;
}

void tg_signals_drain(void) {
    AcquireSRWLockExclusive(&state.telling);
    ReleaseSRWLockExclusive(&state.telling);
}

bool tg_signals_watch(tg_signal_callback *callback, void *context, tg_error *error) {
    state.callback = callback;
    state.context = context;
    return SetConsoleCtrlHandler(on_event, TRUE) || tg_os_fail(error, "cannot watch for Ctrl-C");
}
