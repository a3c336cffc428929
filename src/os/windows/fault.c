/* A vectored handler sees every exception first, even those that ctypes or a __try will handle. The filter of
 * unhandled exceptions sees only fatal ones, but the next library can replace it. So the filter reports, and
 * the vectored handler only notes the core and puts the filter back in front. An abort is no exception at
 * all: it reaches us as the C runtime's SIGABRT. */
#include "os/fault.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "base/text.h"
#include "os/cores.h"
#include "os/memory.h"
#include "os/windows/remote.h"

enum { SPARE_STACK = 64 * 1024, LONGEST_REPORT_MS = 30000, ABORT_EXIT = 3, ABORT_FRAMES = 16 };
static const DWORD heap_corruption = 0xC0000374, fail_fast = 0xC0000409, cpp_exception = 0xE06D7363;

static tg_fault_callback *_Atomic callback;
static atomic_bool begun, finished;
static _Atomic uint64_t newest_core; /* thread << 32 | core */

typedef struct {
    tg_fault fault;
    uint64_t instruction;
} finding;

static DWORD WINAPI send_report(void *context) {
    finding *found = context;
    tg_location location;
    if (found->instruction && tg_memory_locate(found->fault.pid, found->instruction, &location)) {
        memcpy(found->fault.module, location.module, sizeof location.module);
        found->fault.offset = location.offset;
    }
    atomic_load (&callback)(&found->fault);
    return 0;
}

static void report(EXCEPTION_POINTERS *pointers, DWORD exit_code, uint64_t instruction) {
    uint64_t noted = atomic_load(&newest_core);
    int32_t core =
        noted >> 32 == GetCurrentThreadId() && exit_code == pointers->ExceptionRecord->ExceptionCode
            ? (int32_t)noted
            : tg_cores_current();
    if (atomic_exchange(&begun, true)) {
        /* Threads often fault together. The second must not end the process under the first one's report. */
        for (int waited = 0; !atomic_load(&finished) && waited < LONGEST_REPORT_MS; waited += 20)
            Sleep(20);
        return;
    }
    const EXCEPTION_RECORD *record = pointers->ExceptionRecord;
    bool touched = record->ExceptionCode == EXCEPTION_ACCESS_VIOLATION ||
                   record->ExceptionCode == EXCEPTION_IN_PAGE_ERROR;
    static finding found;
    found.instruction = instruction;
    found.fault.pid = GetCurrentProcessId();
    found.fault.thread = GetCurrentThreadId();
    found.fault.code = exit_code;
    found.fault.address = touched ? record->ExceptionInformation[1] : (uintptr_t)record->ExceptionAddress;
    found.fault.core = core;
    found.fault.context = (uintptr_t)pointers;
    /* Only without a stack of our own, since a new thread needs the loader's lock, which this one
     * may hold. */
    HANDLE thread =
        exit_code == EXCEPTION_STACK_OVERFLOW ? CreateThread(NULL, 0, send_report, &found, 0, NULL) : NULL;
    if (thread) {
        WaitForSingleObject(thread, LONGEST_REPORT_MS);
        CloseHandle(thread);
    } else {
        send_report(&found);
    }
    atomic_store(&finished, true);
}

/* Exceptions. */

static _Atomic(LPTOP_LEVEL_EXCEPTION_FILTER) displaced_filter;
static atomic_bool filter_survives; /* it took a fault and went on, as a virtual machine's does all day */
static DWORD filtering = TLS_OUT_OF_INDEXES;

static void report_exception(EXCEPTION_POINTERS *pointers) {
    const EXCEPTION_RECORD *record = pointers->ExceptionRecord;
    /* Every throw comes from the same system function; its fourth parameter is the module that threw. */
    bool thrown = record->ExceptionCode == cpp_exception && record->NumberParameters >= 4;
    report(pointers, record->ExceptionCode,
           thrown ? record->ExceptionInformation[3] : (uintptr_t)record->ExceptionAddress);
}

static bool is_loaded(LPTOP_LEVEL_EXCEPTION_FILTER filter) {
    MEMORY_BASIC_INFORMATION region;
    return filter && VirtualQuery((void *)(uintptr_t)filter, &region, sizeof region) &&
           region.State == MEM_COMMIT;
}

static LONG WINAPI on_unhandled(EXCEPTION_POINTERS *pointers) {
    if (TlsGetValue(filtering) == pointers) /* the filter that we displaced has handed it back */
        return EXCEPTION_CONTINUE_SEARCH;
    LPTOP_LEVEL_EXCEPTION_FILTER displaced = atomic_load(&displaced_filter);
    bool report_first = !atomic_load(&filter_survives); /* it may never return */
    if (report_first)
        report_exception(pointers);
    TlsSetValue(filtering, pointers);
    LONG answer = is_loaded(displaced) ? displaced(pointers) : EXCEPTION_CONTINUE_SEARCH;
    TlsSetValue(filtering, NULL);
    if (answer == EXCEPTION_CONTINUE_EXECUTION) {
        if (!atomic_exchange(&filter_survives, true)) {
            atomic_store(&finished, false);
            atomic_store(&begun, false);
        }
        return answer;
    }
    if (!report_first)
        report_exception(pointers);
    return EXCEPTION_EXECUTE_HANDLER; /* exits with the exception's code, and shows no dialog */
}

static void arm_filter(void) {
    LPTOP_LEVEL_EXCEPTION_FILTER before = SetUnhandledExceptionFilter(on_unhandled);
    if (before != on_unhandled)
        atomic_store(&displaced_filter, before);
}

static LONG WINAPI on_exception(EXCEPTION_POINTERS *pointers) {
    DWORD code = pointers->ExceptionRecord->ExceptionCode;
    if (code >> 28 != 0xC) /* C++ exceptions, debug output and the like */
        return EXCEPTION_CONTINUE_SEARCH;
    DWORD last_error = GetLastError();
    atomic_store(&newest_core, (uint64_t)GetCurrentThreadId() << 32 | (uint32_t)tg_cores_current());
    if (code == heap_corruption) /* the heap raises it, catches it and fails fast: no filter runs */
        report_exception(pointers);
    else if (code != EXCEPTION_STACK_OVERFLOW)
        arm_filter();
    SetLastError(last_error);
    return EXCEPTION_CONTINUE_SEARCH;
}

/* Aborts. The job's C runtime is the shared one, which this library itself need not be linked to. */

typedef void (*signal_handler)(int);
static const wchar_t runtime[] = L"ucrtbase";
static _Atomic(signal_handler) displaced_abort;

static signal_handler set_abort_handler(signal_handler handler) {
    typedef signal_handler (*signal_function)(int, signal_handler);
    signal_function set = (signal_function)tg_remote_function(runtime, "signal");
    return set ? set(SIGABRT, handler) : SIG_ERR;
}

static bool is_in_runtime(void *address) {
    MEMORY_BASIC_INFORMATION region;
    return VirtualQuery(address, &region, sizeof region) &&
           region.AllocationBase == GetModuleHandleW(runtime);
}

static void on_abort(int signal) {
    /* One frame in the runtime is raise(), as faulthandler calls it. Two in a row are abort()
     * calling that. */
    void *frames[ABORT_FRAMES];
    int count = RtlCaptureStackBackTrace(0, ABORT_FRAMES, frames, NULL), caller = 0, run = 0, raises = 0;
    for (; caller < count; caller++) {
        bool inside = is_in_runtime(frames[caller]);
        if (!inside && run >= 2)
            break;
        raises += !inside && run == 1;
        run = inside ? run + 1 : 0;
    }
    signal_handler displaced = atomic_exchange(&displaced_abort, SIG_DFL);
    bool abort_goes_on = caller < count && !raises;

    CONTEXT registers;
    RtlCaptureContext(&registers);
    EXCEPTION_RECORD record = {.ExceptionCode = STATUS_FATAL_APP_EXIT};
    report(&(EXCEPTION_POINTERS){&record, &registers},
           abort_goes_on && displaced == SIG_DFL ? fail_fast : ABORT_EXIT,
           caller < count ? (uintptr_t)frames[caller] : 0);
    /* End as the process would have without us. The runtime has put the default action back. */
    if (displaced != SIG_DFL)
        displaced(signal);
    else if (!abort_goes_on)
        ((int (*)(int))tg_remote_function(runtime, "raise"))(signal);
}

static void arm_abort(void) {
    signal_handler before = set_abort_handler(on_abort);
    if (before == SIG_IGN)
        set_abort_handler(SIG_IGN);
    else if (before != on_abort && before != SIG_ERR)
        atomic_store(&displaced_abort, before);
}

void tg_fault_watch(tg_fault_callback *new_callback) {
    atomic_store(&callback, new_callback);
    SetErrorMode(GetErrorMode() | SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
    SetThreadStackGuarantee(&(ULONG){SPARE_STACK});
    if (filtering == TLS_OUT_OF_INDEXES) {
        HMODULE ours; /* handlers must not outlive their code */
        GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                           (void *)&filtering, &ours);
        filtering = TlsAlloc();
        AddVectoredExceptionHandler(1, on_exception);
    }
    arm_filter();
    arm_abort();
}

/* A process allows a forced exit by keeping an event of this name. */
static void name_permit(char name[64], int64_t pid) {
    tg_text_format(name, 64, "Local\\trainguard-may-exit-%lld", (long long)pid);
}

void tg_fault_allow_exit(void) {
    char name[64];
    name_permit(name, GetCurrentProcessId());
    CreateEventA(NULL, TRUE, FALSE, name);
}

bool tg_fault_force_exit(int64_t pid, int code) {
    char name[64];
    name_permit(name, pid);
    HANDLE process = OpenProcess(PROCESS_TERMINATE, FALSE, (DWORD)pid);
    HANDLE permit = process ? OpenEventA(SYNCHRONIZE, FALSE, name) : NULL;
    bool ended = permit && TerminateProcess(process, (UINT)code);
    if (permit)
        CloseHandle(permit);
    if (process)
        CloseHandle(process);
    return ended;
}
