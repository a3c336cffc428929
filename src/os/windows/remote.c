#include "os/windows/remote.h"

#include <psapi.h>
#include <string.h>
#include <wchar.h>
#include <winternl.h>

enum {
    PAGE = 4096,
    THREAD_RIGHTS = THREAD_QUERY_INFORMATION | THREAD_GET_CONTEXT | THREAD_SUSPEND_RESUME | SYNCHRONIZE
};

tg_function tg_remote_function(const wchar_t *module, const char *name) {
    HMODULE loaded = GetModuleHandleW(module);
    return loaded ? (tg_function)GetProcAddress(loaded, name) : NULL;
}

void tg_remote_narrow(const wchar_t *wide, char *out, size_t size) {
    while (!WideCharToMultiByte(CP_UTF8, 0, wide, -1, out, (int)size, NULL, NULL) && *wide)
        wide++;
}

static HANDLE unless_ended(HANDLE handle) {
    if (!handle || WaitForSingleObject(handle, 0) == WAIT_TIMEOUT)
        return handle;
    CloseHandle(handle);
    return NULL;
}

HANDLE tg_remote_open(int64_t pid, DWORD more_rights) {
    return unless_ended(OpenProcess(PROCESS_QUERY_INFORMATION | PROCESS_VM_READ | SYNCHRONIZE | more_rights,
                                    FALSE, (DWORD)pid));
}

/* The documented way, a Toolhelp snapshot, copies every thread of the machine each time. */
void tg_remote_threads(HANDLE process, bool (*visit)(void *context, HANDLE thread), void *context) {
    typedef NTSTATUS(NTAPI * next_function)(HANDLE, HANDLE, ACCESS_MASK, ULONG, ULONG, HANDLE *);
    next_function get_next = (next_function)tg_remote_function(L"ntdll", "NtGetNextThread");
    HANDLE thread = NULL, next;
    for (bool more = get_next != NULL; more && get_next(process, thread, THREAD_RIGHTS, 0, 0, &next) == 0;) {
        if (thread)
            CloseHandle(thread);
        thread = next;
        more = WaitForSingleObject(thread, 0) != WAIT_TIMEOUT || visit(context, thread);
    }
    if (thread)
        CloseHandle(thread);
}

static bool take_first(void *number, HANDLE thread) {
    *(int64_t *)number = GetThreadId(thread);
    return false;
}

HANDLE tg_remote_open_thread(HANDLE process, int64_t thread) {
    if (!thread)
        tg_remote_threads(process, take_first, &thread);
    HANDLE handle = unless_ended(OpenThread(THREAD_RIGHTS, FALSE, (DWORD)thread));
    if (!handle || GetProcessIdOfThread(handle) == GetProcessId(process))
        return handle;
    CloseHandle(handle); /* its number has gone to a thread of another process */
    return NULL;
}

size_t tg_remote_read(HANDLE process, uint64_t address, void *buffer, size_t size) {
    /* A read that runs into a missing page fails as a whole, so then go page by page. */
    size_t got = 0;
    for (size_t part = size; got < size;) {
        if (ReadProcessMemory(process, (void *)(uintptr_t)(address + got), (char *)buffer + got, part, NULL))
            got += part;
        else if (part <= PAGE - (address + got) % PAGE)
            break;
        part = PAGE - (size_t)((address + got) % PAGE);
        part = part < size - got ? part : size - got;
    }
    return got;
}

bool tg_remote_file_name(HANDLE process, uint64_t address, char *name, size_t size) {
    wchar_t path[1024];
    if (address >> 16 == 0 || address >> 47 ||
        !GetMappedFileNameW(process, (void *)(uintptr_t)address, path, sizeof path / sizeof *path))
        return false;
    const wchar_t *slash = wcsrchr(path, L'\\');
    tg_remote_narrow(slash ? slash + 1 : path, name, size);
    _strlwr(name);
    return true;
}

bool tg_remote_code_name(HANDLE process, uint64_t address, char *name, size_t size) {
    enum { EXECUTABLE = PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY };
    MEMORY_BASIC_INFORMATION region;
    return tg_remote_file_name(process, address, name, size) &&
           VirtualQueryEx(process, (void *)(uintptr_t)address, &region, sizeof region) &&
           region.Type == MEM_IMAGE && region.Protect & EXECUTABLE;
}

tg_remote_parameters tg_remote_read_parameters(HANDLE process) {
    typedef NTSTATUS(NTAPI * query_function)(HANDLE, int, void *, ULONG, ULONG *);
    enum { CONSOLE_WORD = 2, INPUT_WORD = 4, COMMAND_WORD = 14, PARENT_WORD = 5, PEB_WORD = 1 };
    query_function query = (query_function)tg_remote_function(L"ntdll", "NtQueryInformationProcess");
    uint64_t basic[6] = {0}, address = 0, words[COMMAND_WORD + 2] = {0};
    if (query && query(process, ProcessBasicInformation, basic, sizeof basic, NULL) == 0 &&
        tg_remote_read(process, basic[PEB_WORD] + offsetof(PEB, ProcessParameters), &address, sizeof address))
        tg_remote_read(process, address, words, sizeof words);
    return (tg_remote_parameters){.parent = basic[PARENT_WORD],
                                  .console = words[CONSOLE_WORD],
                                  .input = words[INPUT_WORD],
                                  .command = words[COMMAND_WORD + 1],
                                  .command_bytes = (uint16_t)words[COMMAND_WORD]};
}

int tg_remote_pause(HANDLE thread, void (*look)(void *context, const CONTEXT *registers), void *context) {
    DWORD others = SuspendThread(thread);
    if (others == (DWORD)-1)
        return -1;
    /* Suspending only asks. Reading the registers waits until it has happened. */
    CONTEXT registers = {.ContextFlags = CONTEXT_FULL};
    bool read = GetThreadContext(thread, &registers);
    if (read)
        look(context, &registers);
    ResumeThread(thread);
    return read ? (int)others : -1;
}
