#include "os/dump.h"

#include "os/error.h"
#include "os/file.h"
#include "os/windows/remote.h"

#include <dbghelp.h>

bool tg_dump_is_supported(void) {
    return true;
}

bool tg_dump_write(int64_t pid, const tg_fault *fault, const char *path, tg_error *error) {
    HANDLE process = tg_remote_open(pid, PROCESS_DUP_HANDLE);
    if (!process)
        return tg_os_fail(error, "cannot read process %lld", (long long)pid);
    MINIDUMP_EXCEPTION_INFORMATION exception = {.ClientPointers = TRUE};
    if (fault) {
        exception.ThreadId = (DWORD)fault->thread;
        exception.ExceptionPointers = (EXCEPTION_POINTERS *)(uintptr_t)fault->context;
    }
    /* Stacks, registers and modules, but no heap: that would be the size of the model and its data. */
    const MINIDUMP_TYPE contents = MiniDumpWithThreadInfo | MiniDumpWithUnloadedModules;
    /* Left to find the modules itself, Wine copies each function's unwind data, which takes minutes. */
    SymInitializeW(process, L".", FALSE);
    tg_file file = TG_NO_FILE;
    bool ok = tg_file_open(&file, path, TG_OPEN_CREATE, error) &&
              (MiniDumpWriteDump(process, (DWORD)pid, (HANDLE)file, contents, fault ? &exception : NULL, NULL,
                                 NULL) ||
               tg_os_fail(error, "cannot write %s", path));
    tg_file_close(&file);
    SymCleanup(process);
    CloseHandle(process);
    if (!ok)
        tg_file_remove(path, NULL);
    return ok;
}

static bool resume_thread(void *unused, HANDLE thread) {
    (void)unused;
    ResumeThread(thread);
    return true;
}

void tg_dump_release(int64_t pid) {
    HANDLE process = tg_remote_open(pid, 0);
    if (!process)
        return;
    tg_remote_threads(process, resume_thread, NULL);
    CloseHandle(process);
}
