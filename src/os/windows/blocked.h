/* What a thread is waiting for. */
#pragma once

#include "os/inspect.h"
#include "os/windows/remote.h"

/* Pauses the thread for an instant. `process` should have the right PROCESS_DUP_HANDLE. */
tg_thread_activity tg_blocked_classify(HANDLE process, HANDLE thread);
/* For a thread that is paused with these registers: whether it is at work rather than waiting. */
bool tg_blocked_is_running(HANDLE process, const CONTEXT *registers);
