/* A process that dies of an exception exits with that exception's NTSTATUS. */
#include "os/windows/exit.h"

#include "base/text.h"

static const struct {
    uint32_t status;
    tg_exit_kind kind;
    const char *words;
} endings[] = {
    {0xC0000005, TG_EXIT_FAULT, "access violation"},
    {0xC0000006, TG_EXIT_FAULT, "in-page error: a mapped file could not be read"},
    {0xC0000008, TG_EXIT_FAULT, "invalid handle"},
    {0xC000000D, TG_EXIT_FAULT, "invalid parameter"},
    {0xC0000017, TG_EXIT_FAULT, "not enough virtual memory"},
    {0xC000001D, TG_EXIT_FAULT, "illegal instruction"},
    {0xC0000025, TG_EXIT_FAULT, "an exception that cannot be continued"},
    {0xC0000028, TG_EXIT_FAULT, "bad stack"},
    {0xC000008C, TG_EXIT_FAULT, "array bounds exceeded"},
    {0xC000008E, TG_EXIT_FAULT, "floating-point division by zero"},
    {0xC0000090, TG_EXIT_FAULT, "invalid floating-point operation"},
    {0xC0000091, TG_EXIT_FAULT, "floating-point overflow"},
    {0xC0000094, TG_EXIT_FAULT, "integer division by zero"},
    {0xC0000095, TG_EXIT_FAULT, "integer overflow"},
    {0xC0000096, TG_EXIT_FAULT, "privileged instruction"},
    {0xC00000FD, TG_EXIT_FAULT, "stack overflow"},
    {0xC000012D, TG_EXIT_FAULT, "the paging file is too small"},
    {0xC0000194, TG_EXIT_FAULT, "possible deadlock"},
    {0xC0000374, TG_EXIT_FAULT, "heap corruption"},
    {0xC0000409, TG_EXIT_FAULT, "fail-fast: an abort, or a failed security check"},
    {0xC0000417, TG_EXIT_FAULT, "invalid parameter to the C runtime"},
    {0xC000041D, TG_EXIT_FAULT, "an exception in a callback"},
    {0xC0000420, TG_EXIT_FAULT, "failed assertion"},
    {0xC0000602, TG_EXIT_FAULT, "fail-fast exception"},
    {0xC06D007E, TG_EXIT_FAULT, "a delay-loaded DLL was not found"},
    {0xC06D007F, TG_EXIT_FAULT, "a delay-loaded DLL lacks a function"},
    {0x80000001, TG_EXIT_FAULT, "guard page touched"},
    {0x80000002, TG_EXIT_FAULT, "misaligned data"},
    {0x80000003, TG_EXIT_FAULT, "breakpoint"},
    {0x40000015, TG_EXIT_FAULT, "aborted"},
    {0xE06D7363, TG_EXIT_FAULT, "uncaught C++ exception"},
    /* The loader's: the program never ran, and would fail the same way again. */
    {0xC000007B, TG_EXIT_CODE, "a DLL is damaged, or built for another processor"},
    {0xC0000135, TG_EXIT_CODE, "a DLL was not found"},
    {0xC0000138, TG_EXIT_CODE, "a DLL lacks a numbered function"},
    {0xC0000139, TG_EXIT_CODE, "a DLL lacks a function"},
    {0xC0000142, TG_EXIT_CODE, "a DLL failed to initialize"},
    {0xC000013A, TG_EXIT_STOPPED, "Ctrl-C, or the console closed"},
    {0xC000026B, TG_EXIT_STOPPED, "the user is signing out"},
    {0x40010004, TG_EXIT_STOPPED, "ended by a shutdown or a debugger"},
};

tg_exit tg_exit_from_status(uint32_t status) {
    tg_exit exit = {.kind = TG_EXIT_CODE, .code = status};
    for (size_t i = 0; i < TG_COUNT(endings); i++) {
        if (endings[i].status != status)
            continue;
        exit.kind = endings[i].kind;
        TG_FORMAT(exit.words, "0x%08X (%s)", (unsigned)status, endings[i].words);
        return exit;
    }
    /* abort() can exit with 3, but so can a script: only the job's own fault record tells them apart. */
    if (status == TG_WINDOWS_KILLED) {
        exit.kind = TG_EXIT_KILLED;
        TG_FORMAT(exit.words, "exit code %d (killed)", TG_WINDOWS_KILLED);
    } else if (status >> 28 == 0xC) {
        exit.kind = TG_EXIT_FAULT;
        TG_FORMAT(exit.words, "0x%08X (an exception that nothing handled)", (unsigned)status);
    } else if (status > 0xFFFF && status < 0xFFFF0000) {
        TG_FORMAT(exit.words, "exit code 0x%08X", (unsigned)status);
    } else {
        TG_FORMAT(exit.words, "exit code %d", (int)(int32_t)status);
    }
    return exit;
}
