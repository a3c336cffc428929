/* A library that displaces our handler remembers it, and hands faults back to it. If we then displaced that
 * library with the same function, the two would hand a fault to each other for ever. So each arming uses a
 * handler of its own, a layer, which remembers only what it displaced: the chain always leads downward. */
#include "os/fault.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "os/linux/fault_origin.h"
#include "os/linux/procfs.h"
#include "os/memory.h"
#include "os/process.h"

enum { LAYERS = 8, SPARE_STACK = 256 * 1024, GUARD = 64 * 1024 };
#define EXIT_SIGNAL (SIGRTMAX - 5) /* counted from the top, which every C library agrees on */

typedef struct {
    struct sigaction displaced;
    bool used;
    atomic_bool survives; /* its handler took a fault and went on, as a virtual machine's does all day */
} layer;

static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
static layer layers[TG_COUNT(signals)][LAYERS];
static tg_fault_callback *_Atomic callback;
/* The process that has begun, and the one that has finished, its report. A fork is another process. */
static atomic_int begun, finished;

static void report(const siginfo_t *info, const ucontext_t *context) {
    int pid = getpid();
    if (atomic_exchange(&begun, pid) == pid) {
        /* Threads often fault together. The second must not end the process under the first one's report. */
        for (int waits = 0; atomic_load(&finished) != pid && waits < 200; waits++)
            nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
        return;
    }
    unsigned core;
    tg_fault fault = {.pid = pid, .thread = tg_process_thread_id(), .code = 128 + info->si_signo};
    fault.core = syscall(SYS_getcpu, &core, NULL, NULL) == 0 ? (int32_t)core : -1;
    tg_fault_origin origin = tg_fault_origin_find(info, context);
    fault.address = origin.address;
    fault.sent = origin.sent;
    tg_location location;
    if (origin.instruction && tg_memory_locate(pid, origin.instruction, &location)) {
        memcpy(fault.module, location.module, sizeof fault.module);
        fault.offset = location.offset;
    }
    atomic_load (&callback)(&fault);
    atomic_store(&finished, pid);
}

static void restore_default(int signal) {
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

static void call_displaced(layer *self, int signal, siginfo_t *info, void *context) {
    struct sigaction before, after;
    sigset_t pending;
    sigaction(signal, NULL, &before);
    if (self->displaced.sa_flags & SA_RESETHAND)
        restore_default(signal);
    if (self->displaced.sa_flags & SA_SIGINFO)
        self->displaced.sa_sigaction(signal, info, context);
    else
        self->displaced.sa_handler(signal);
    /* A handler that means the process to end steps aside or raises the signal again. */
    sigaction(signal, NULL, &after);
    sigpending(&pending);
    if (after.sa_handler == before.sa_handler && !sigismember(&pending, signal) &&
        !atomic_exchange(&self->survives, true)) {
        atomic_store(&finished, 0);
        atomic_store(&begun, 0);
    }
}

static void handle(int depth, int signal, siginfo_t *info, void *context) {
    int saved_errno = errno;
    size_t which = 0;
    while (which < TG_COUNT(signals) - 1 && signals[which] != signal)
        which++;
    layer *self = &layers[which][depth];
    /* A handler ahead of ours may call us as a plain function, without the details. */
    if (info && context && !atomic_load(&self->survives))
        report(info, context);
    if (self->displaced.sa_handler != SIG_DFL) {
        call_displaced(self, signal, info, context);
    } else {
        /* The same signal arrives again as we return, so a core dump shows the fault and not this handler. */
        restore_default(signal);
        if (syscall(SYS_rt_tgsigqueueinfo, getpid(), tg_process_thread_id(), signal, info) != 0)
            raise(signal);
    }
    errno = saved_errno;
}

#define HANDLER(depth)                                                                                       \
    static void handler_##depth(int signal, siginfo_t *info, void *context) {                                \
        handle(depth, signal, info, context);                                                                \
    }
HANDLER(0)
HANDLER(1)
HANDLER(2)
HANDLER(3)
HANDLER(4)
HANDLER(5)
HANDLER(6)
HANDLER(7)
static void (*const handlers[LAYERS])(int, siginfo_t *, void *) = {
    handler_0, handler_1, handler_2, handler_3, handler_4, handler_5, handler_6, handler_7};

static void arm(int signal, layer *own) {
    struct sigaction current;
    if (sigaction(signal, NULL, &current) != 0 || current.sa_handler == SIG_IGN)
        return;
    for (int depth = 0; depth < LAYERS; depth++)
        if (current.sa_sigaction == handlers[depth])
            return;
    int depth = 0;
    while (depth < LAYERS && own[depth].used && own[depth].displaced.sa_handler != current.sa_handler)
        depth++;
    if (depth == LAYERS)
        return;
    own[depth].displaced = current;
    own[depth].used = true;
    /* The displaced handler runs inside ours, and must find the same signals blocked as it asked for. */
    struct sigaction ours = {.sa_sigaction = handlers[depth], .sa_mask = current.sa_mask};
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
    if (current.sa_handler != SIG_DFL)
        ours.sa_flags |= current.sa_flags & (SA_NODEFER | SA_RESTART);
    sigaction(signal, &ours, NULL);
}

/* After a stack overflow, a handler needs another stack to run on. */
static void provide_spare_stack(void) {
    stack_t stack;
    if (sigaltstack(NULL, &stack) != 0 || !(stack.ss_flags & SS_DISABLE))
        return;
    char *memory =
        mmap(NULL, GUARD + SPARE_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return;
    mprotect(memory, GUARD, PROT_NONE);
    sigaltstack(&(stack_t){.ss_sp = memory + GUARD, .ss_size = SPARE_STACK}, NULL);
}

void tg_fault_watch(tg_fault_callback *new_callback) {
    atomic_store(&callback, new_callback);
    provide_spare_stack();
    for (size_t i = 0; i < TG_COUNT(signals); i++)
        arm(signals[i], layers[i]);
}

static void exit_as_asked(int signal, siginfo_t *info, void *context) {
    (void)context;
    if (info->si_code == SI_QUEUE)
        _exit(info->si_value.sival_int);
    restore_default(signal);
    raise(signal);
}

void tg_fault_allow_exit(void) {
    struct sigaction action = {.sa_sigaction = exit_as_asked, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(EXIT_SIGNAL, &action, NULL);
}

bool tg_fault_force_exit(int64_t pid, int code) {
    char status[8192];
    /* Uncaught, the signal would kill the process, and a finished job would look like a crash. */
    return tg_procfs_read(status, sizeof status, "/proc/%lld/status", (long long)pid) &&
           (tg_procfs_field(status, "SigCgt:", 16) >> (EXIT_SIGNAL - 1) & 1) &&
           sigqueue((pid_t)pid, EXIT_SIGNAL, (union sigval){.sival_int = code}) == 0;
}
