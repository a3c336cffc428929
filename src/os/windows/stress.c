#include "os/stress.h"

#include <windows.h>

#include "os/windows/exit.h"

/* Ends at once, where Windows Error Reporting or a debugger would otherwise hold the process. */
static LONG WINAPI end_with_exception(EXCEPTION_POINTERS *exception) {
    TerminateProcess(GetCurrentProcess(), exception->ExceptionRecord->ExceptionCode);
    return EXCEPTION_EXECUTE_HANDLER;
}

void tg_stress_become_expendable(void) {
    SetUnhandledExceptionFilter(end_with_exception);
}

void *tg_stress_claim(size_t size) {
    return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void tg_stress_release(void *memory, size_t size) {
    (void)size;
    VirtualFree(memory, 0, MEM_RELEASE);
}

tg_exit tg_stress_ending(int64_t code, int signal) {
    return tg_exit_from_status(signal ? TG_WINDOWS_KILLED : (uint32_t)code);
}
