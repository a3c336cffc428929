/* A signal that the process raised itself points into raise(), which tells nobody anything. Two things may
 * lie further up the stack: the kernel's frame for the true fault, when a handler ahead of ours (Python's
 * faulthandler) raised it again, and the call to abort(). A real unwinder takes locks and allocates, so both
 * are found by searching for words that nothing else could have left there. */
#include "os/linux/fault_origin.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/memory.h"
#include "os/process.h"

#if defined(__x86_64__)

enum { HANDLER_STACK = 1024, DUMP_STACK = 4096, ABORT_STACK = 4096 }; /* how far up to search, in bytes */

static bool peek(uint64_t address, void *buffer, size_t size) {
    return tg_memory_read(getpid(), address, buffer, size);
}

/* The kernel's frame is a return address, the same for every handler, and then a ucontext_t. */
static bool find_earlier_frame(const ucontext_t *ours, uint64_t reach, mcontext_t *earlier) {
    uint64_t handler_return, word, top = (uint64_t)ours->uc_mcontext.gregs[REG_RSP];
    if (!peek((uintptr_t)ours - 8, &handler_return, 8))
        return false;
    uint64_t floats_distance = (uintptr_t)ours->uc_mcontext.fpregs - (uintptr_t)ours;
    for (uint64_t at = top; at < top + reach && peek(at, &word, 8); at += 8)
        if (word == handler_return &&
            peek(at + 8 + offsetof(ucontext_t, uc_mcontext), earlier, sizeof *earlier) &&
            (uintptr_t)earlier->fpregs == at + 8 + floats_distance &&
            earlier->gregs[REG_CSGSFS] == ours->uc_mcontext.gregs[REG_CSGSFS])
            return true;
    return false;
}

enum { TRAP_DIVIDE = 0, TRAP_OPCODE = 6, TRAP_STACK = 12, TRAP_PROTECTION = 13, TRAP_PAGE = 14 };

/* That frame has no siginfo_t unless its handler asked for one, but it does name the processor's trap. */
static bool is_trap(int signal, const greg_t *registers) {
    greg_t trap = registers[REG_TRAPNO];
    if (signal == SIGFPE && trap == TRAP_DIVIDE) { /* 0 also means none, so look for the division */
        uint8_t code[2];
        return peek((uint64_t)registers[REG_RIP], code, sizeof code) &&
               (code[(code[0] & 0xf0) == 0x40 || code[0] == 0x66] & 0xfe) == 0xf6;
    }
    if (signal == SIGSEGV || signal == SIGBUS)
        return trap == TRAP_PAGE || trap == TRAP_PROTECTION || trap == TRAP_STACK;
    return signal == SIGFPE || (signal == SIGILL && trap == TRAP_OPCODE);
}

/* Whether the registers still hold the arguments of tgkill or kill, aimed at ourselves. */
static bool is_raise(int signal, const greg_t *registers) {
    return registers[REG_RDI] == getpid() &&
           (registers[REG_RSI] == signal ||
            (registers[REG_RSI] == tg_process_thread_id() && registers[REG_RDX] == signal));
}

/* Where the instruction that ends at `end` points, by the 32-bit distance in its last bytes. */
static uint64_t target_of(uint64_t end) {
    int32_t distance = 0;
    return peek(end - 4, &distance, 4) ? end + (uint64_t)(int64_t)distance : 0;
}

/* The function of another module that was called just before `return_address`, or 0. */
static uint64_t imported_callee(uint64_t return_address) {
    uint8_t call[6], stub[8];
    uint64_t slot = 0, callee;
    if (!peek(return_address - sizeof call, call, sizeof call))
        return 0;
    if (call[0] == 0xff && call[1] == 0x15) { /* call *slot(%rip) */
        slot = target_of(return_address);
    } else if (call[1] == 0xe8 && peek(target_of(return_address), stub, sizeof stub)) {
        /* call stub, which is [endbr64] [bnd] jmp *slot(%rip) */
        size_t at = memcmp(stub, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
        at += stub[at] == 0xf2;
        if (stub[at] == 0xff && stub[at + 1] == 0x25)
            slot = target_of(target_of(return_address) + at + 6);
    }
    return slot && peek(slot, &callee, 8) ? callee : 0;
}

/* What a failed assert calls. Its header hides it from a release build. */
void __assert_fail(const char *, const char *, unsigned, const char *);

/* These do not return, so a return address after one of them cannot be left from an earlier call. */
static uint64_t fatal_call(const greg_t *registers) {
    uint64_t word, top = (uint64_t)registers[REG_RSP];
    for (uint64_t at = top; at < top + ABORT_STACK && peek(at, &word, 8); at += 8) {
        uint64_t callee = imported_callee(word);
        if (callee == (uintptr_t)abort || callee == (uintptr_t)__assert_fail || callee == (uintptr_t)raise)
            return word - 1;
    }
    return (uint64_t)registers[REG_RIP];
}

static tg_fault_origin origin_of_trap(int signal, const greg_t *registers) {
    tg_fault_origin origin = {.instruction = (uint64_t)registers[REG_RIP]};
    if (signal == SIGILL || signal == SIGFPE)
        origin.address = origin.instruction; /* as the kernel reports it */
    else if (registers[REG_TRAPNO] == TRAP_PAGE)
        origin.address = (uint64_t)registers[REG_CR2];
    return origin;
}

/* Faulthandler reads the frames of threads that are still running, and can itself fault on one. */
static tg_fault_origin origin_of_fault(const siginfo_t *info, const ucontext_t *context) {
    mcontext_t earlier;
    if (info->si_signo == SIGSEGV && find_earlier_frame(context, DUMP_STACK, &earlier) &&
        is_trap(SIGSEGV, earlier.gregs))
        return origin_of_trap(SIGSEGV, earlier.gregs);
    return (tg_fault_origin){.instruction = (uint64_t)context->uc_mcontext.gregs[REG_RIP],
                             .address = (uintptr_t)info->si_addr};
}

static tg_fault_origin origin_of_raise(int signal, const ucontext_t *context) {
    mcontext_t earlier;
    if (!find_earlier_frame(context, HANDLER_STACK, &earlier))
        return (tg_fault_origin){.instruction = fatal_call(context->uc_mcontext.gregs)};
    if (is_raise(signal, earlier.gregs))
        return (tg_fault_origin){.instruction = fatal_call(earlier.gregs)};
    /* Faulthandler blocks nothing while it passes a signal on. Another handler blocks the signal that it is
     * answering, and if it aborts, that is the job's own doing. */
    uint64_t blocked;
    memcpy(&blocked, &context->uc_sigmask, sizeof blocked);
    blocked &= ~(UINT64_C(1) << (SIGCHLD - 1)); /* which system() blocks */
    return is_trap(signal, earlier.gregs) ? origin_of_trap(signal, earlier.gregs)
                                          : (tg_fault_origin){.sent = signal != SIGABRT || !blocked};
}

#else

static tg_fault_origin origin_of_fault(const siginfo_t *info, const ucontext_t *context) {
    return (tg_fault_origin){.instruction = context->uc_mcontext.pc, .address = (uintptr_t)info->si_addr};
}

/* No module is better than blaming the C library for a fault that it only passed on. */
static tg_fault_origin origin_of_raise(int signal, const ucontext_t *context) {
    (void)signal;
    return (tg_fault_origin){.address = context->uc_mcontext.fault_address};
}

#endif

tg_fault_origin tg_fault_origin_find(const siginfo_t *info, const ucontext_t *context) {
    if (info->si_code > 0)
        return origin_of_fault(info, context);
    if (info->si_pid != getpid())
        return (tg_fault_origin){.sent = true};
    return origin_of_raise(info->si_signo, context);
}
