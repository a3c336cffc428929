/* Unwinding with the system's dbghelp, which only one thread of a process may use at a time. */
#include "os/unwind.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "os/error.h"
#include "os/memory.h"
#include "os/windows/remote.h"

#include <dbghelp.h>

enum { MODULES = 256, LONGEST_LEAF = 64 };

struct tg_unwinder {
    int64_t pid;
    HANDLE process;
    size_t count;
    uint64_t bases[MODULES];
    tg_location modules[MODULES];
};

/* The thread that is being copied or unwound. dbghelp's callbacks have no context of their own. */
typedef struct {
    HANDLE process;
    tg_thread_copy *copy;
    uint8_t *stack;
} destination;
static const tg_thread_copy *walked;
static const uint8_t *walked_stack;

static void copy_paused(void *context, const CONTEXT *registers) {
    _Static_assert(sizeof(CONTEXT) <= sizeof walked->registers, "a copy must hold a CONTEXT");
    const destination *to = context;
    memcpy(to->copy->registers, registers, sizeof *registers);
    to->copy->instruction = registers->Rip;
    to->copy->stack_address = registers->Rsp;
    MEMORY_BASIC_INFORMATION region;
    if (!VirtualQueryEx(to->process, (void *)(uintptr_t)registers->Rsp, &region, sizeof region))
        return;
    uint64_t size = (uintptr_t)region.BaseAddress + region.RegionSize - registers->Rsp;
    size = size < TG_UNWIND_STACK_MAX ? size : TG_UNWIND_STACK_MAX;
    to->copy->stack_size = (uint32_t)tg_remote_read(to->process, registers->Rsp, to->stack, (size_t)size);
}

bool tg_unwind_copy(int64_t pid, int64_t thread, tg_thread_copy *copy, uint8_t *stack) {
    tg_thread_activity activity;
    HANDLE process = tg_inspect_thread(pid, thread, &activity) ? tg_remote_open(pid, 0) : NULL;
    if (!process)
        return false;
    *copy = (tg_thread_copy){.pid = pid, .thread = thread, .wait = activity.wait};
    HANDLE handle = tg_remote_open_thread(process, thread);
    copy->paused = handle && tg_remote_pause(handle, copy_paused, &(destination){process, copy, stack}) >= 0;
    if (!copy->paused)
        TG_FORMAT(copy->note, "Windows would not suspend it");
    if (handle)
        CloseHandle(handle);
    CloseHandle(process);
    return true;
}

tg_unwinder *tg_unwind_open(int64_t pid, tg_error *error) {
    tg_unwinder *self = calloc(1, sizeof *self);
    if (!self) {
        tg_fail_no_memory(error);
        return NULL;
    }
    self->pid = pid;
    self->process = tg_remote_open(pid, 0);
    /* With a search path of our own, _NT_SYMBOL_PATH cannot lead it to a symbol server. */
    SymSetOptions(SYMOPT_DEFERRED_LOADS | SYMOPT_UNDNAME | SYMOPT_FAIL_CRITICAL_ERRORS | SYMOPT_NO_PROMPTS |
                  SYMOPT_IGNORE_NT_SYMPATH | SYMOPT_IGNORE_CVREC);
    if (self->process && SymInitializeW(self->process, L".", TRUE))
        return self;
    tg_os_fail(error, "cannot read its modules");
    if (self->process)
        CloseHandle(self->process);
    free(self);
    return NULL;
}

/* The stack from the copy; code and its unwind tables from the process. */
static BOOL CALLBACK read_memory(HANDLE process, DWORD64 address, void *buffer, DWORD size, DWORD *got) {
    uint64_t offset = address - walked->stack_address;
    DWORD read = size;
    if (offset < walked->stack_size && size <= walked->stack_size - offset)
        memcpy(buffer, walked_stack + offset, size);
    else
        read = (DWORD)tg_remote_read(process, address, buffer, size);
    if (got)
        *got = read;
    return read > 0;
}

static tg_native_frame place(tg_unwinder *self, uint64_t address) {
    uint64_t base = SymGetModuleBase64(self->process, address);
    size_t i = 0;
    while (i < self->count && self->bases[i] != base)
        i++;
    if (!base || i == MODULES)
        return (tg_native_frame){.address = address, .module = ""};
    if (i == self->count) {
        self->bases[self->count++] = base;
        tg_memory_locate(self->pid, base, &self->modules[i]);
    }
    return (tg_native_frame){.address = address, .module = self->modules[i].module, .offset = address - base};
}

size_t tg_unwind_frames(tg_unwinder *unwinder, const tg_thread_copy *copy, const uint8_t *stack,
                        tg_native_frame *frames, size_t capacity) {
    CONTEXT registers;
    memcpy(&registers, copy->registers, sizeof registers);
    STACKFRAME64 frame = {.AddrPC = {.Offset = registers.Rip, .Mode = AddrModeFlat},
                          .AddrFrame = {.Offset = registers.Rbp, .Mode = AddrModeFlat},
                          .AddrStack = {.Offset = registers.Rsp, .Mode = AddrModeFlat}};
    walked = copy;
    walked_stack = stack;
    size_t count = 0;
    for (; count < capacity &&
           StackWalk64(IMAGE_FILE_MACHINE_AMD64, unwinder->process, NULL, &frame, &registers, read_memory,
                       SymFunctionTableAccess64, SymGetModuleBase64, NULL) &&
           frame.AddrPC.Offset;
         count++) /* a return address can lie just past the end of the caller */
        frames[count] = place(unwinder, frame.AddrPC.Offset - (count > 0));
    return count;
}

void tg_unwind_name(tg_unwinder *unwinder, uint64_t address, char *name, size_t size) {
    union {
        SYMBOL_INFO symbol;
        char room[sizeof(SYMBOL_INFO) + 512];
    } found = {.symbol = {.SizeOfStruct = sizeof(SYMBOL_INFO), .MaxNameLen = 512}};
    DWORD64 offset = 0;
    name[0] = '\0';
    if (!SymFromAddr(unwinder->process, address, &offset, &found.symbol))
        return;
    /* Without a PDB the nearest name is that of the nearest export, which is often another function. */
    const RUNTIME_FUNCTION *function = SymFunctionTableAccess64(unwinder->process, address);
    bool is_exact = found.symbol.Tag == 5 /* SymTagFunction */ && !(found.symbol.Flags & SYMFLAG_EXPORT) &&
                    offset < found.symbol.Size;
    if (is_exact || (function ? found.symbol.Address ==
                                    SymGetModuleBase64(unwinder->process, address) + function->BeginAddress
                              : offset < LONGEST_LEAF))
        tg_text_format(name, size, "%.511s", found.room + offsetof(SYMBOL_INFO, Name));
}

void tg_unwind_close(tg_unwinder *unwinder) {
    if (unwinder) {
        SymCleanup(unwinder->process);
        CloseHandle(unwinder->process);
    }
    free(unwinder);
}
