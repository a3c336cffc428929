/* A waiting thread stands in one of ntdll's system call stubs, which lie at the same addresses in every
 * process, so the call is known. Its arguments are not: they went in registers that the kernel does not keep.
 * A mark (wait_mark.h) has them for Python's own waits. For the rest we look for what callers leave near the
 * top of the stack, which may be stale, and say that we are unsure. */
#include "os/windows/blocked.h"

#include <string.h>

#include "base/compiler.h"
#include "os/windows/wait_mark.h"

typedef enum {
    CALL_NONE,
    CALL_SLEEP,
    CALL_WAIT,
    CALL_READ,
    CALL_WRITE,
    CALL_DEVICE,
    CALL_FILE,
    CALL_PORT,
    CALL_OTHER
} call_kind;
enum { STUB = 32, KEPT = 8, NEAR_WORDS = 32, FAR_WORDS = 128 };

typedef struct {
    const char *name;
    call_kind kind;
    int words; /* of stack, that the Win32 function around it takes */
} known_call;

static const known_call calls[] = {
    {"NtDelayExecution", CALL_SLEEP, NEAR_WORDS},
    {"NtWaitForSingleObject", CALL_WAIT, NEAR_WORDS},
    {"NtWaitForMultipleObjects", CALL_WAIT, FAR_WORDS},
    {"NtWaitForAlertByThreadId", CALL_WAIT, 2 * NEAR_WORDS},
    {"NtWaitForKeyedEvent", CALL_WAIT, 2 * NEAR_WORDS},
    {"NtSignalAndWaitForSingleObject", CALL_WAIT, NEAR_WORDS},
    {"NtReadFile", CALL_READ, NEAR_WORDS},
    {"NtWriteFile", CALL_WRITE, 0},
    {"NtDeviceIoControlFile", CALL_DEVICE, FAR_WORDS},
    {"NtCreateFile", CALL_FILE, 0},
    {"NtOpenFile", CALL_FILE, 0},
    {"NtFlushBuffersFile", CALL_FILE, 0},
    {"NtQueryDirectoryFile", CALL_FILE, 0},
    {"NtQueryDirectoryFileEx", CALL_FILE, 0},
    {"NtQueryAttributesFile", CALL_FILE, 0},
    {"NtRemoveIoCompletion", CALL_PORT, 0},
    {"NtRemoveIoCompletionEx", CALL_PORT, 0},
    /* What a spin calls. */
    {"NtYieldExecution", CALL_NONE, 0},
    {"NtQueryPerformanceCounter", CALL_NONE, 0},
    {"NtQuerySystemTime", CALL_NONE, 0},
};

typedef struct {
    HANDLE process;
    known_call call;
    uint64_t stack_address;
    /* The registers that a call preserves, then the top of the stack. */
    uint64_t words[KEPT + TG_WAIT_MARK_REACH / 8];
} sight;

static known_call find_call(HANDLE process, uint64_t instruction) {
    uint8_t before[2] = {0};
    tg_remote_read(process, instruction - sizeof before, before, sizeof before);
    /* syscall, or the int 2e that takes its place under virtualization-based security */
    if (memcmp(before, "\x0f\x05", 2) != 0 && memcmp(before, "\xcd\x2e", 2) != 0)
        return (known_call){.kind = CALL_NONE};
    for (size_t i = 0; i < TG_COUNT(calls); i++)
        if (instruction - (uintptr_t)tg_remote_function(L"ntdll", calls[i].name) < STUB)
            return calls[i];
    return (known_call){.kind = CALL_OTHER};
}

bool tg_blocked_is_running(HANDLE process, const CONTEXT *registers) {
    return find_call(process, registers->Rip).kind == CALL_NONE;
}

static void look(void *context, const CONTEXT *at) {
    sight *seen = context;
    const uint64_t kept[KEPT] = {at->Rbx, at->Rbp, at->Rsi, at->Rdi, at->R12, at->R13, at->R14, at->R15};
    memcpy(seen->words, kept, sizeof kept);
    seen->stack_address = at->Rsp;
    seen->call = find_call(seen->process, at->Rip);
    if (seen->call.kind != CALL_NONE)
        tg_remote_read(seen->process, at->Rsp, seen->words + KEPT, TG_WAIT_MARK_REACH);
}

static bool find_mark(const sight *seen, tg_wait_mark *mark) {
    for (size_t i = KEPT; i + sizeof *mark / 8 <= TG_COUNT(seen->words); i++) {
        if (seen->words[i] == (TG_WAIT_MARK_SEAL ^ (seen->stack_address + 8 * (i - KEPT)))) {
            memcpy(mark, &seen->words[i], sizeof *mark);
            return true;
        }
    }
    return false;
}

/* Win32 turns a limit in milliseconds into a negative count of 100 ns, on its stack. -1 when there is none.
 */
static double guess_seconds(const sight *seen) {
    double longest = -1;
    for (int i = KEPT; i < KEPT + seen->call.words; i++) {
        uint64_t ticks = 0 - seen->words[i];
        if (ticks && ticks % 10000 == 0 && ticks / 10000 < INFINITE && (double)ticks / 1e7 > longest)
            longest = (double)ticks / 1e7;
    }
    return longest;
}

/* Our own handle for what may be one of the process's, or NULL. */
static HANDLE borrow(HANDLE process, uint64_t word) {
    HANDLE ours = NULL;
    if (word && word % 4 == 0 && word >> 24 == 0)
        DuplicateHandle(process, (HANDLE)(uintptr_t)word, GetCurrentProcess(), &ours, 0, FALSE,
                        DUPLICATE_SAME_ACCESS);
    return ours;
}

static bool has_process(HANDLE process, const uint64_t *words, size_t count) {
    bool found = false;
    for (size_t i = 0; i < count && !found; i++) {
        HANDLE ours = borrow(process, words[i]);
        DWORD pid = ours ? GetProcessId(ours) : 0;
        found = pid && pid != GetProcessId(process);
        if (ours)
            CloseHandle(ours);
    }
    return found;
}

static bool has_word(const sight *seen, uint64_t word) {
    for (int i = 0; word && i < KEPT + seen->call.words; i++)
        if (seen->words[i] == word)
            return true;
    return false;
}

static bool reads_our_input(const sight *seen) {
    typedef BOOL(WINAPI * compare_function)(HANDLE, HANDLE);
    compare_function same = (compare_function)tg_remote_function(L"kernelbase", "CompareObjectHandles");
    uint64_t input = tg_remote_read_parameters(seen->process).input;
    HANDLE ours = has_word(seen, input) ? borrow(seen->process, input) : NULL;
    if (!ours)
        return false;
    bool is_ours = !same || same(ours, GetStdHandle(STD_INPUT_HANDLE));
    CloseHandle(ours);
    return is_ours;
}

static bool uses_console(const sight *seen) {
    tg_remote_parameters parameters = tg_remote_read_parameters(seen->process);
    return has_word(seen, parameters.input) || has_word(seen, parameters.console);
}

static bool is_in_winsock(const sight *seen) {
    char name[64];
    for (int i = KEPT; i < KEPT + seen->call.words; i++)
        if (tg_remote_file_name(seen->process, seen->words[i], name, sizeof name) &&
            (strcmp(name, "mswsock.dll") == 0 || strcmp(name, "ws2_32.dll") == 0) &&
            tg_remote_code_name(seen->process, seen->words[i], name, sizeof name))
            return true;
    return false;
}

static tg_thread_activity read_mark(HANDLE process, const tg_wait_mark *mark) {
    uint64_t handles[MAXIMUM_WAIT_OBJECTS];
    size_t count = mark->count < TG_COUNT(handles) ? mark->count : TG_COUNT(handles);
    count = tg_remote_read(process, mark->handles, handles, count * sizeof *handles) / sizeof *handles;
    if (has_process(process, handles, count))
        return (tg_thread_activity){.wait = TG_WAIT_CHILD};
    if (mark->milliseconds == INFINITE)
        return (tg_thread_activity){.wait = TG_WAIT_LOCK};
    return (tg_thread_activity){.wait = mark->count ? TG_WAIT_TIMED_LOCK : TG_WAIT_SLEEP,
                                .seconds = mark->milliseconds / 1e3};
}

static tg_thread_activity guess_wait(const sight *seen) {
    if (is_in_winsock(seen))
        return (tg_thread_activity){.wait = TG_WAIT_NETWORK};
    if (has_process(seen->process, seen->words, KEPT + NEAR_WORDS))
        return (tg_thread_activity){.wait = TG_WAIT_CHILD};
    double seconds = guess_seconds(seen);
    if (seconds < 0)
        return (tg_thread_activity){.wait = TG_WAIT_LOCK};
    return (tg_thread_activity){.wait = TG_WAIT_TIMED_LOCK, .seconds = seconds, .unsure = true};
}

tg_thread_activity tg_blocked_classify(HANDLE process, HANDLE thread) {
    sight seen = {.process = process};
    int others = tg_remote_pause(thread, look, &seen);
    if (others != 0)
        return (tg_thread_activity){.wait = others > 0 ? TG_WAIT_STOPPED : TG_WAIT_UNKNOWN, .unsure = true};
    tg_wait_mark mark;
    if ((seen.call.kind == CALL_SLEEP || seen.call.kind == CALL_WAIT) && find_mark(&seen, &mark))
        return read_mark(process, &mark);
    switch (seen.call.kind) {
    case CALL_NONE:
        return (tg_thread_activity){.wait = TG_WAIT_RUNNING};
    case CALL_SLEEP: /* this call always has a limit, so the one on the stack is its own */
        return (tg_thread_activity){.wait = TG_WAIT_SLEEP,
                                    .seconds = guess_seconds(&seen) > 0 ? guess_seconds(&seen) : 0};
    case CALL_WAIT:
        return guess_wait(&seen);
    case CALL_READ:
    case CALL_WRITE:
        /* Or a slow file. To ask which would mean queueing behind the very call that is blocked. */
        if (seen.call.kind == CALL_READ && reads_our_input(&seen))
            return (tg_thread_activity){.wait = TG_WAIT_TERMINAL};
        return (tg_thread_activity){.wait = TG_WAIT_PIPE, .unsure = true};
    case CALL_DEVICE:
        return (tg_thread_activity){.wait = is_in_winsock(&seen)  ? TG_WAIT_NETWORK
                                            : uses_console(&seen) ? TG_WAIT_TERMINAL
                                                                  : TG_WAIT_DISK};
    case CALL_FILE:
        return (tg_thread_activity){.wait = TG_WAIT_DISK};
    case CALL_PORT: /* asyncio's loop, for one, but also an idle pool of threads */
        return (tg_thread_activity){.wait = TG_WAIT_NETWORK, .unsure = true};
    case CALL_OTHER:
        break;
    }
    return (tg_thread_activity){.wait = TG_WAIT_UNKNOWN, .unsure = true};
}
