#include "os/inspect.h"

#include <string.h>
#include <wchar.h>

#include "base/compiler.h"
#include "os/windows/blocked.h"
#include "os/windows/wait_mark.h"

static double seconds_of(FILETIME time) {
    return (double)((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) / 1e7;
}

static bool add_thread_time(void *total, HANDLE thread) {
    FILETIME created, ended, kernel, user;
    if (GetThreadTimes(thread, &created, &ended, &kernel, &user))
        *(double *)total += seconds_of(kernel) + seconds_of(user);
    return true;
}

static double cpu_seconds(HANDLE process) {
    FILETIME created, ended, kernel, user;
    double total = 0;
    /* Asked of any process, Wine gives the caller's own times. Those of threads are right. */
    if (tg_remote_function(L"ntdll", "wine_get_version"))
        tg_remote_threads(process, add_thread_time, &total);
    else if (GetProcessTimes(process, &created, &ended, &kernel, &user))
        total = seconds_of(kernel) + seconds_of(user);
    return total;
}

static void read_name(HANDLE process, char *name, size_t size) {
    wchar_t path[1024];
    DWORD length = TG_COUNT(path);
    if (!QueryFullProcessImageNameW(process, 0, path, &length))
        return;
    if (length > 4 && _wcsicmp(path + length - 4, L".exe") == 0)
        path[length - 4] = L'\0';
    const wchar_t *slash = wcsrchr(path, L'\\');
    tg_remote_narrow(slash ? slash + 1 : path, name, size);
}

/* `stopped` stays false: Windows suspends threads, not processes, and tg_inspect_thread tells of that. */
bool tg_inspect_process(int64_t pid, tg_process_activity *activity) {
    HANDLE process = tg_remote_open(pid, 0);
    if (!process)
        return false;
    IO_COUNTERS io = {0};
    BOOL debugged = FALSE;
    GetProcessIoCounters(process, &io);
    CheckRemoteDebuggerPresent(process, &debugged);
    *activity = (tg_process_activity){.parent = (int64_t)tg_remote_read_parameters(process).parent,
                                      .cpu_seconds = cpu_seconds(process),
                                      .io_bytes = io.ReadTransferCount + io.WriteTransferCount,
                                      .traced = debugged};
    read_name(process, activity->name, sizeof activity->name);
    CloseHandle(process);
    return tg_process_identify(pid, &activity->process);
}

bool tg_inspect_thread(int64_t pid, int64_t thread, tg_thread_activity *activity) {
    HANDLE process = tg_remote_open(pid, PROCESS_DUP_HANDLE);
    if (!process)
        return false;
    HANDLE handle = tg_remote_open_thread(process, thread);
    if (handle) {
        *activity = tg_blocked_classify(process, handle);
        CloseHandle(handle);
    }
    CloseHandle(process);
    return handle != NULL;
}

typedef struct {
    bool (*visit)(void *context, int64_t thread);
    void *context;
} thread_visitor;

static bool visit_handle(void *context, HANDLE thread) {
    thread_visitor *visitor = context;
    return visitor->visit(visitor->context, GetThreadId(thread));
}

bool tg_inspect_threads(int64_t pid, bool (*visit)(void *context, int64_t thread), void *context) {
    HANDLE process = tg_remote_open(pid, 0);
    if (!process)
        return false;
    tg_remote_threads(process, visit_handle, &(thread_visitor){visit, context});
    CloseHandle(process);
    return true;
}

bool tg_inspect_command(int64_t pid, char *buffer, size_t size) {
    buffer[0] = '\0';
    HANDLE process = tg_remote_open(pid, 0);
    if (!process)
        return false;
    tg_remote_parameters parameters = tg_remote_read_parameters(process);
    wchar_t wide[1024] = {0};
    size_t count = size < TG_COUNT(wide) ? size - 1 : TG_COUNT(wide) - 1;
    count = count < parameters.command_bytes / 2 ? count : (size_t)parameters.command_bytes / 2;
    tg_remote_read(process, parameters.command, wide, count * sizeof *wide);
    CloseHandle(process);
    tg_remote_narrow(wide, buffer, size);
    return buffer[0] != '\0';
}

void tg_inspect_allow(int64_t supervisor) {
    (void)supervisor; /* a user may look at their own processes, but would not see enough */
    tg_wait_mark_install();
}
