#include "os/memory.h"

#include <string.h>

#include "base/compiler.h"
#include "os/windows/remote.h"

#include <psapi.h>

/* A dying process may have no room left for one more handle. */
static HANDLE open_process(int64_t pid) {
    return pid == GetCurrentProcessId() ? GetCurrentProcess() : tg_remote_open(pid, 0);
}

static void close_process(HANDLE process) {
    if (process && process != GetCurrentProcess())
        CloseHandle(process);
}

size_t tg_memory_read_some(int64_t pid, uint64_t address, void *buffer, size_t size) {
    HANDLE process = open_process(pid);
    size_t got = process ? tg_remote_read(process, address, buffer, size) : 0;
    close_process(process);
    return got;
}

bool tg_memory_read(int64_t pid, uint64_t address, void *buffer, size_t size) {
    return tg_memory_read_some(pid, address, buffer, size) == size;
}

bool tg_memory_locate(int64_t pid, uint64_t address, tg_location *location) {
    *location = (tg_location){0};
    HANDLE process = open_process(pid);
    MEMORY_BASIC_INFORMATION region;
    wchar_t path[1024];
    if (process && VirtualQueryEx(process, (void *)(uintptr_t)address, &region, sizeof region) &&
        region.Type == MEM_IMAGE &&
        GetModuleFileNameExW(process, region.AllocationBase, path, TG_COUNT(path))) {
        tg_remote_narrow(path, location->module, sizeof location->module);
        location->offset = address - (uintptr_t)region.AllocationBase;
    }
    close_process(process);
    return location->module[0] != '\0';
}

void *tg_memory_find_symbol(const char *name) {
    HMODULE modules[256]; /* in the order of loading, so Python's is among the first */
    DWORD bytes = 0;
    EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &bytes);
    void *symbol = NULL;
    for (size_t i = 0; !symbol && i < TG_COUNT(modules) && i < bytes / sizeof(HMODULE); i++) {
        FARPROC found = GetProcAddress(modules[i], name);
        memcpy(&symbol, &found, sizeof symbol);
    }
    return symbol;
}

uint32_t tg_memory_thread_id_offset(void) {
    return 0;
}
