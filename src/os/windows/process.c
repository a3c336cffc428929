#include "os/process.h"

#include "base/text.h"
#include "os/windows/handle.h"
#include "os/windows/remote.h"

int64_t tg_process_id(void) {
    return GetCurrentProcessId();
}

int64_t tg_process_thread_id(void) {
    return GetCurrentThreadId();
}

bool tg_process_identify(int64_t pid, tg_process *process) {
    HANDLE handle = OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | SYNCHRONIZE, FALSE, (DWORD)pid);
    FILETIME created = {0}, unused;
    /* One that has ended stays for as long as someone has a handle to it. Another user's refuses us. */
    bool running = handle ? WaitForSingleObject(handle, 0) == WAIT_TIMEOUT &&
                                GetProcessTimes(handle, &created, &unused, &unused, &unused)
                          : GetLastError() == ERROR_ACCESS_DENIED;
    tg_handle_close(handle);
    if (running)
        *process = (tg_process){pid, (uint64_t)created.dwHighDateTime << 32 | created.dwLowDateTime};
    return running;
}

int64_t tg_process_parent(int64_t pid) {
    HANDLE process = tg_remote_open(pid, 0);
    int64_t parent = process ? (int64_t)tg_remote_read_parameters(process).parent : 0;
    tg_handle_close(process);
    return parent;
}

uint32_t tg_process_machine_id(void) {
    wchar_t name[MAX_COMPUTERNAME_LENGTH + 1];
    DWORD length = TG_COUNT(name);
    if (!GetComputerNameW(name, &length))
        length = 0;
    return (uint32_t)tg_text_hash(TG_HASH_START, name, length * sizeof *name);
}
