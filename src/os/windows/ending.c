#include "os/ending.h"

#include "base/text.h"
#include "os/windows/exit.h"
#include "os/windows/handle.h"

bool tg_ending_find(tg_process process, tg_exit *exit) {
    HANDLE handle = OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | SYNCHRONIZE, FALSE, (DWORD)process.pid);
    FILETIME created, unused;
    DWORD status;
    bool found = handle && WaitForSingleObject(handle, 0) == WAIT_OBJECT_0 &&
                 GetProcessTimes(handle, &created, &unused, &unused, &unused) &&
                 ((uint64_t)created.dwHighDateTime << 32 | created.dwLowDateTime) == process.start &&
                 GetExitCodeProcess(handle, &status);
    tg_handle_close(handle);
    if (found)
        *exit = tg_exit_from_status(status);
    return found;
}

tg_exit tg_ending_from_python(int64_t code) {
    return tg_exit_from_status((uint32_t)code);
}

/* An abort ends in an exit code that a script could have chosen too. */
tg_exit tg_ending_from_fault(int64_t code) {
    tg_exit exit = tg_exit_from_status((uint32_t)code);
    if (exit.kind == TG_EXIT_CODE)
        TG_FORMAT(exit.words, "exit code %lld, from SIGABRT (aborted)", (long long)code);
    exit.kind = TG_EXIT_FAULT;
    return exit;
}

tg_exit tg_ending_from_kill(void) {
    return tg_exit_from_status(TG_WINDOWS_KILLED);
}
