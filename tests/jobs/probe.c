/* Loaded into Python by ctypes: the in-job half of stacks and faults, and ways to crash and to wait. Every
 * function takes nothing and returns an int. */
#undef NDEBUG
#include <assert.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/compiler.h"
#include "os/fault.h"
#include "os/inspect.h"
#include "pystack/stack.h"

#define PROBE(name)                                                                                          \
    TG_EXPORT int name(void);                                                                                \
    int name(void)

static tg_python_root root;

PROBE(print_root) {
    bool found = tg_python_find_root(&root);
    dprintf(1, "%d:%u:%u:%llu:%llu\n", getpid(), root.version, root.flags, (unsigned long long)root.runtime,
            (unsigned long long)root.interpreter);
    return found;
}

static bool print_frame(void *thread, const tg_python_frame *frame) {
    if (frame->thread == *(int64_t *)thread && frame->depth == 0)
        dprintf(1, "place %s\n", frame->function);
    return true;
}

static void print_fault(const tg_fault *fault) {
    dprintf(1, "fault %lld %lld %lld %llu %llu %d %d %s\n", (long long)fault->pid, (long long)fault->thread,
            (long long)fault->code, (unsigned long long)fault->address, (unsigned long long)fault->offset,
            fault->core, fault->sent, fault->module);
    tg_python_walk(fault->pid, &root, print_frame, &(int64_t){fault->thread});
}

PROBE(watch) {
    tg_fault_watch(print_fault);
    return tg_python_find_root(&root);
}

PROBE(allow_inspection) {
    tg_inspect_allow(getppid());
    return 0;
}

PROBE(allow_exit) {
    tg_fault_allow_exit();
    return 0;
}

/* Crashes. */
// NOLINTBEGIN(clang-analyzer-core.*)

PROBE(bad_address) {
    int *volatile address = (int *)0x1230;
    return *address;
}

PROBE(past_file_end) {
    return *(volatile int *)mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
}

PROBE(bad_instruction) {
    __builtin_trap();
}

PROBE(divide_by_zero) {
    volatile int zero = 0;
    return getpid() / zero;
}

PROBE(call_abort) {
    abort();
}

PROBE(fail_assertion) {
    assert(getpid() < 0);
    return 0;
}

PROBE(overflow_stack) {
    volatile char room[512] = {1};
    return room[0] ? overflow_stack() + room[1] : 0;
}

// NOLINTEND(clang-analyzer-core.*)

/* A page that a handler opens on demand, as a virtual machine's collector does. */
static char *closed_page;

static void open_page(int number, siginfo_t *info, void *context) {
    (void)context;
    if (info->si_addr == closed_page)
        mprotect(closed_page, 1, PROT_READ);
    else
        signal(number, SIG_DFL);
}

PROBE(install_surviving_handler) {
    return sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = open_page, .sa_flags = SA_SIGINFO}, NULL);
}

PROBE(touch_closed_page) {
    closed_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return *(volatile char *)closed_page;
}

/* Waits that Python does not make, or would hide the interruption of. */

PROBE(relative_sleep) {
    return nanosleep(&(struct timespec){.tv_sec = 500}, NULL);
}

PROBE(old_sleep) {
    return (int)syscall(SYS_nanosleep, &(struct timespec){.tv_sec = 500}, NULL);
}

PROBE(poll_nothing) {
    return poll(NULL, 0, 500000);
}

PROBE(epoll_input) {
    int set = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(set, EPOLL_CTL_ADD, 0, &event);
    return epoll_wait(set, &event, 1, 500000);
}

/* In bytes short of the whole. */
PROBE(write_to_full_pipe) {
    static char bytes[1 << 21];
    return (int)(sizeof bytes - (size_t)write(2, bytes, sizeof bytes));
}

/* Only a kill can reach a thread that waits for its vfork child. */
PROBE(hold_in_kernel) {
    // NOLINTBEGIN(clang-analyzer-*)
    if (vfork() == 0)
        _exit(pause());
    // NOLINTEND(clang-analyzer-*)
    return 0;
}

/* Runs. */

PROBE(spin) {
    static volatile int released;
    while (!released) {
    }
    return 0;
}

PROBE(spin_yielding) {
    static volatile int released;
    while (!released)
        sched_yield();
    return 0;
}

PROBE(work) {
    static volatile uint64_t result = 1;
    for (uint64_t value = 1; result; value++)
        result = value;
    return 0;
}

/* Queued signals are never merged, so each one lost or made up would show in the count. */
static volatile sig_atomic_t received;

static void count_signal(int number) {
    (void)number;
    received++;
}

PROBE(count_own_signals) {
    signal(SIGRTMIN + 1, count_signal);
    int sent = 0;
    for (struct pollfd input = {.events = POLLIN}; poll(&input, 1, 0) == 0;)
        sent += raise(SIGRTMIN + 1) == 0;
    return sent > 0 ? received - sent : -1;
}
