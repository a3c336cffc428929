/* The marks come from stand-ins in the import table of Python's DLL, and of no other. Python code sees no
 * difference, as it would if time.sleep were wrapped. Each stand-in passes its arguments and result on. */
#include "os/windows/wait_mark.h"

#include <string.h>

#include "base/compiler.h"
#include "os/memory.h"
#include "os/windows/remote.h"

enum { SLEEP, SET_TIMER, WAIT_ONE, WAIT_ONE_EX, WAIT_MANY, WAIT_CONDITION, FUNCTIONS };
static tg_function originals[FUNCTIONS];
/* From 3.11, time.sleep sets a timer and waits for that. Each thread's newest: handle << 32
 * | milliseconds. */
static DWORD timer_slot = TLS_OUT_OF_INDEXES;

static void begin(volatile tg_wait_mark *mark, const HANDLE *handles, DWORD count, DWORD milliseconds) {
    DWORD last_error = GetLastError();
    uint64_t timer = (uintptr_t)TlsGetValue(timer_slot);
    bool is_timer = timer && count && handles && (uintptr_t)handles[0] == timer >> 32;
    if (is_timer)
        TlsSetValue(timer_slot, NULL);
    SetLastError(last_error);
    mark->handles = (uintptr_t)handles;
    mark->count = is_timer ? 0 : count;
    mark->milliseconds = is_timer ? (uint32_t)timer : milliseconds;
    mark->seal = TG_WAIT_MARK_SEAL ^ (uintptr_t)mark;
}

static DWORD end(volatile tg_wait_mark *mark, DWORD result) {
    mark->seal = 0;
    return result;
}

static void WINAPI sleep_marked(DWORD milliseconds) {
    volatile tg_wait_mark mark;
    begin(&mark, NULL, 0, milliseconds);
    ((void(WINAPI *)(DWORD))originals[SLEEP])(milliseconds);
    end(&mark, 0);
}

static BOOL WINAPI set_timer(HANDLE timer, const LARGE_INTEGER *due, LONG period, PTIMERAPCROUTINE routine,
                             void *argument, void *wake, ULONG slack) {
    typedef BOOL(WINAPI * function)(HANDLE, const LARGE_INTEGER *, LONG, PTIMERAPCROUTINE, void *, void *,
                                    ULONG);
    uint64_t milliseconds = due && due->QuadPart < 0 ? (uint64_t)(due->QuadPart / -10000) : 0;
    uint64_t note = (uint64_t)(uintptr_t)timer << 32 | (milliseconds < INFINITE ? milliseconds : INFINITE);
    TlsSetValue(timer_slot, (void *)(uintptr_t)note);
    return ((function)originals[SET_TIMER])(timer, due, period, routine, argument, wake, slack);
}

static DWORD WINAPI wait_one(HANDLE handle, DWORD milliseconds) {
    volatile tg_wait_mark mark;
    begin(&mark, &handle, 1, milliseconds);
    return end(&mark, ((DWORD(WINAPI *)(HANDLE, DWORD))originals[WAIT_ONE])(handle, milliseconds));
}

static DWORD WINAPI wait_one_ex(HANDLE handle, DWORD milliseconds, BOOL alertable) {
    typedef DWORD(WINAPI * function)(HANDLE, DWORD, BOOL);
    volatile tg_wait_mark mark;
    begin(&mark, &handle, 1, milliseconds);
    return end(&mark, ((function)originals[WAIT_ONE_EX])(handle, milliseconds, alertable));
}

static DWORD WINAPI wait_many(DWORD count, const HANDLE *handles, BOOL all, DWORD milliseconds) {
    typedef DWORD(WINAPI * function)(DWORD, const HANDLE *, BOOL, DWORD);
    volatile tg_wait_mark mark;
    begin(&mark, handles, count, milliseconds);
    return end(&mark, ((function)originals[WAIT_MANY])(count, handles, all, milliseconds));
}

static BOOL WINAPI wait_condition(CONDITION_VARIABLE *condition, SRWLOCK *lock, DWORD milliseconds,
                                  ULONG flags) {
    typedef BOOL(WINAPI * function)(CONDITION_VARIABLE *, SRWLOCK *, DWORD, ULONG);
    HANDLE none = NULL;
    volatile tg_wait_mark mark;
    begin(&mark, &none, 1, milliseconds);
    return (BOOL)end(&mark,
                     (DWORD)((function)originals[WAIT_CONDITION])(condition, lock, milliseconds, flags));
}

static void stand_in(const char *name, tg_function *entry) {
    const struct {
        const char *name;
        tg_function function;
    } stand_ins[FUNCTIONS] = {
        [SLEEP] = {"Sleep", (tg_function)sleep_marked},
        [SET_TIMER] = {"SetWaitableTimerEx", (tg_function)set_timer},
        [WAIT_ONE] = {"WaitForSingleObject", (tg_function)wait_one},
        [WAIT_ONE_EX] = {"WaitForSingleObjectEx", (tg_function)wait_one_ex},
        [WAIT_MANY] = {"WaitForMultipleObjects", (tg_function)wait_many},
        [WAIT_CONDITION] = {"SleepConditionVariableSRW", (tg_function)wait_condition},
    };
    DWORD protection;
    for (int i = 0; i < FUNCTIONS; i++) {
        if (strcmp(name, stand_ins[i].name) != 0 ||
            !VirtualProtect(entry, sizeof *entry, PAGE_READWRITE, &protection))
            continue;
        originals[i] = *entry;
        MemoryBarrier();
        *entry = stand_ins[i].function;
        VirtualProtect(entry, sizeof *entry, protection, &protection);
    }
}

void tg_wait_mark_install(void) {
    HMODULE python, ours;
    const DWORD by_address = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    void *inside = tg_memory_find_symbol("_PyRuntime");
    if (timer_slot != TLS_OUT_OF_INDEXES || !inside || !GetModuleHandleExW(by_address, inside, &python) ||
        !GetModuleHandleExW(by_address, (void *)&timer_slot, &ours) ||
        (timer_slot = TlsAlloc()) == TLS_OUT_OF_INDEXES)
        return;
    char *base = (char *)python;
    const IMAGE_NT_HEADERS *headers = (void *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
    DWORD table = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
    for (const IMAGE_IMPORT_DESCRIPTOR *dll = (void *)(base + table); table && dll->OriginalFirstThunk;
         dll++) {
        const IMAGE_THUNK_DATA *name = (void *)(base + dll->OriginalFirstThunk);
        for (tg_function *entry = (void *)(base + dll->FirstThunk); name->u1.AddressOfData; name++, entry++)
            if (!IMAGE_SNAP_BY_ORDINAL(name->u1.Ordinal))
                stand_in(base + name->u1.AddressOfData + offsetof(IMAGE_IMPORT_BY_NAME, Name), entry);
    }
}
