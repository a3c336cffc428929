/* Two choices keep this harmless. The tracer is a thread that ends at once, since that is the only way to let
 * go of a tracee which never stops. And it never calls wait(), so it can reap nobody, and a signal that the
 * tracee stopped for stays with the tracee. */
#include "os/linux/pause.h"

#include <elf.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "base/text.h"
#include "os/clock.h"
#include "os/error.h"

#define PATIENCE_SECONDS 0.5

enum { EVENT_STOP = 128 }; /* PTRACE_EVENT_STOP, which glibc 2.17 does not name */

typedef struct {
    pid_t thread;
    void (*look)(void *context, const tg_registers *registers);
    void *context;
    tg_error *error;
    bool looked;
} request;

#if defined(__x86_64__)
static void number_registers(const struct user_regs_struct *r, tg_registers *registers) {
    *registers =
        (tg_registers){.value = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8, r->r9,
                                 r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip}};
}

/* The kernel restarts most calls after a pause, but fails a few (epoll_wait, a socket with a time limit) with
 * EINTR. Its own code for "restart, unless a handler runs" hides the pause from those too. */
static void hide_interruption(pid_t thread, struct user_regs_struct *raw) {
    enum { ERESTARTNOHAND = 514 };
    if ((int64_t)raw->orig_rax >= 0 && raw->orig_rax != SYS_close && (int64_t)raw->rax == -EINTR) {
        raw->rax = (uint64_t)-ERESTARTNOHAND;
        ptrace(PTRACE_SETREGS, thread, NULL, raw);
    }
}
#else
static void number_registers(const struct user_regs_struct *raw, tg_registers *registers) {
    memcpy(registers->value, raw, sizeof registers->value);
}

/* Here the kernel has decided before the pause, so those few calls see EINTR, as they do after Ctrl-Z. */
static void hide_interruption(pid_t thread, struct user_regs_struct *raw) {
    (void)thread, (void)raw;
}
#endif

static bool read_registers(pid_t thread, tg_registers *registers) {
    struct user_regs_struct raw = {0};
    struct iovec into = {&raw, sizeof raw};
    /* A 32-bit program has fewer. */
    if (ptrace(PTRACE_GETREGSET, thread, (void *)NT_PRSTATUS, &into) != 0 || into.iov_len != sizeof raw)
        return false;
    hide_interruption(thread, &raw);
    number_registers(&raw, registers);

    uint64_t floats[66] = {0};
    into = (struct iovec){floats, sizeof floats};
    ptrace(PTRACE_GETREGSET, thread, (void *)NT_FPREGSET, &into);
    registers->hash = tg_text_hash(TG_HASH_START, registers->value, sizeof registers->value);
    registers->hash = tg_text_hash(registers->hash, floats, sizeof floats);
    return true;
}

static bool await_stop(pid_t thread, siginfo_t *reason) {
    double start = tg_clock_now();
    while (ptrace(PTRACE_GETSIGINFO, thread, NULL, reason) != 0) {
        double waited = tg_clock_now() - start;
        if (waited > PATIENCE_SECONDS)
            return false;
        tg_clock_sleep(10e-6 + waited / 8);
    }
    return true;
}

static void *trace(void *argument) {
    request *asked = argument;
    siginfo_t reason = {0};
    if (ptrace(PTRACE_SEIZE, asked->thread, NULL, NULL) != 0) {
        tg_os_fail(asked->error, "cannot attach");
        return NULL;
    }
    ptrace(PTRACE_INTERRUPT, asked->thread, NULL, NULL);
    if (!await_stop(asked->thread, &reason)) {
        tg_fail(asked->error, TG_ERROR_BUSY, "it did not pause");
        return NULL;
    }
    tg_registers registers;
    asked->looked = read_registers(asked->thread, &registers);
    if (asked->looked)
        asked->look(asked->context, &registers);
    else
        tg_fail(asked->error, TG_ERROR_OTHER, "cannot read its registers");
    intptr_t its_signal = reason.si_code >> 8 == EVENT_STOP ? 0 : reason.si_signo;
    ptrace(PTRACE_DETACH, asked->thread, NULL, (void *)its_signal);
    return NULL;
}

bool tg_pause_thread(int64_t thread, void (*look)(void *context, const tg_registers *registers),
                     void *context, tg_error *error) {
    request asked = {.thread = (pid_t)thread, .look = look, .context = context, .error = error};
    pthread_t tracer;
    errno = pthread_create(&tracer, NULL, trace, &asked);
    if (errno)
        return tg_os_fail(error, "cannot start a thread");
    pthread_join(tracer, NULL);
    return asked.looked;
}
