#include "os/linux/blocked.h"

#include <linux/futex.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "os/linux/procfs.h"
#include "os/memory.h"

#define FOR_EVER (-1.0)
enum { MOST_DESCRIPTORS = 1024, CALL_EPOLL_PWAIT2 = 441 /* newer than some systems' headers */ };

bool tg_blocked_read(int64_t pid, int64_t thread, tg_blocked_call *call) {
    char line[256], *at;
    if (!tg_procfs_read(line, sizeof line, "/proc/%lld/task/%lld/syscall", (long long)pid, (long long)thread))
        return false;
    *call = (tg_blocked_call){.pid = pid, .number = strtoll(line, &at, 10)};
    if (at == line) /* "running" */
        return false;
    for (size_t i = 0; call->number >= 0 && i < TG_COUNT(call->argument); i++)
        call->argument[i] = strtoull(at, &at, 16);
    call->stack = strtoull(at, &at, 16);
    call->instruction = strtoull(at, &at, 16);
    return true;
}

/* Time limits. */

/* Of a timespec (`unit` 1e-9) or a timeval (1e-6) in the process. */
static double limit_at(int64_t pid, uint64_t address, double unit) {
    int64_t time[2];
    if (!address || !tg_memory_read(pid, address, time, sizeof time) || time[0] < 0 || time[1] < 0 ||
        time[1] >= 1000000000)
        return FOR_EVER;
    return (double)time[0] + (double)time[1] * unit;
}

static double limit_until(int64_t pid, uint64_t address, clockid_t clock) {
    double deadline = limit_at(pid, address, 1e-9);
    struct timespec now;
    if (deadline < 0 || clock_gettime(clock, &now) != 0)
        return FOR_EVER;
    double left = deadline - (double)now.tv_sec - (double)now.tv_nsec * 1e-9;
    return left > 0 ? left : 0;
}

static double limit_in_milliseconds(uint64_t argument) {
    return (int32_t)argument < 0 ? FOR_EVER : (int32_t)argument / 1e3;
}

static double futex_limit(const tg_blocked_call *call) {
    int operation = (int)call->argument[1], command = operation & FUTEX_CMD_MASK;
    if (command == FUTEX_WAIT)
        return limit_at(call->pid, call->argument[3], 1e-9);
    bool wall = (operation & FUTEX_CLOCK_REALTIME) || command == FUTEX_LOCK_PI;
    return limit_until(call->pid, call->argument[3], wall ? CLOCK_REALTIME : CLOCK_MONOTONIC);
}

/* Descriptors. A wait on none is a sleep. */

static bool is_terminal(const struct stat *file) {
    unsigned kind = major(file->st_rdev); /* consoles, /dev/tty, and the job's side of a pseudo-terminal */
    return S_ISCHR(file->st_mode) &&
           (kind == 4 || (kind == 5 && minor(file->st_rdev) < 2) || (kind >= 136 && kind <= 143));
}

static tg_wait name_descriptor(int64_t pid, int descriptor, bool reading) {
    char path[64], protocol[32] = "";
    TG_FORMAT(path, "/proc/%lld/fd/%d", (long long)pid, descriptor);
    struct stat file, input;
    if (stat(path, &file) != 0)
        return TG_WAIT_UNKNOWN;
    /* A write counts too: it blocks only while the user holds the output, with Ctrl-S. */
    if (is_terminal(&file))
        return TG_WAIT_TERMINAL;
    if (reading && fstat(STDIN_FILENO, &input) == 0 && input.st_dev == file.st_dev &&
        input.st_ino == file.st_ino)
        return TG_WAIT_TERMINAL;
    if (S_ISSOCK(file.st_mode)) { /* a two-way multiprocessing.Pipe is a pair of local sockets */
        getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
        return strncmp(protocol, "UNIX", 4) == 0 ? TG_WAIT_PIPE : TG_WAIT_NETWORK;
    }
    if (S_ISFIFO(file.st_mode))
        return TG_WAIT_PIPE;
    /* An eventfd and its like have no size, and may claim to be regular files. */
    return S_ISREG(file.st_mode) && file.st_size > 0 ? TG_WAIT_DISK : TG_WAIT_UNKNOWN;
}

static tg_wait wait_on(const tg_blocked_call *call, int descriptor, bool reading) {
    tg_wait wait = name_descriptor(call->pid, descriptor, reading);
    if (call->visit)
        call->visit(call->context, descriptor, reading, wait);
    return wait;
}

/* Of several descriptors, the one that best excuses a silence speaks for all. */
static tg_wait stronger(tg_wait one, tg_wait other) {
    static const tg_wait order[] = {TG_WAIT_TERMINAL, TG_WAIT_NETWORK, TG_WAIT_DISK, TG_WAIT_PIPE};
    for (size_t i = 0; i < TG_COUNT(order); i++)
        if (one == order[i] || other == order[i])
            return order[i];
    return TG_WAIT_UNKNOWN;
}

static tg_wait wait_in_poll(const tg_blocked_call *call) {
    struct pollfd entries[MOST_DESCRIPTORS];
    size_t count = call->argument[1] < MOST_DESCRIPTORS ? call->argument[1] : MOST_DESCRIPTORS;
    if (!tg_memory_read(call->pid, call->argument[0], entries, count * sizeof *entries))
        return TG_WAIT_UNKNOWN;
    tg_wait wait = TG_WAIT_SLEEP;
    for (size_t i = 0; i < count; i++)
        if (entries[i].fd >= 0)
            wait = stronger(wait, wait_on(call, entries[i].fd, entries[i].events & POLLIN));
    return wait;
}

static tg_wait wait_in_select(const tg_blocked_call *call) {
    uint32_t count = (uint32_t)call->argument[0];
    count = count < MOST_DESCRIPTORS ? count : MOST_DESCRIPTORS;
    tg_wait wait = TG_WAIT_SLEEP;
    for (int set = 1; set <= 3; set++) {
        uint8_t bits[MOST_DESCRIPTORS / 8];
        if (!call->argument[set])
            continue;
        if (!tg_memory_read(call->pid, call->argument[set], bits, (count + 7) / 8))
            return TG_WAIT_UNKNOWN;
        for (uint32_t i = 0; i < count; i++)
            if (bits[i / 8] >> i % 8 & 1)
                wait = stronger(wait, wait_on(call, (int)i, set == 1));
    }
    return wait;
}

static tg_wait wait_in_epoll(const tg_blocked_call *call) {
    char list[16384];
    if (!tg_procfs_read(list, sizeof list, "/proc/%lld/fdinfo/%d", (long long)call->pid,
                        (int)call->argument[0]))
        return TG_WAIT_UNKNOWN;
    tg_wait wait = TG_WAIT_SLEEP;
    for (const char *at = list; (at = strstr(at, "tfd:")); at++)
        wait = stronger(wait, wait_on(call, (int)tg_procfs_field(at, "tfd:", 10),
                                      tg_procfs_field(at, "events:", 16) & POLLIN));
    return wait;
}

/* Calls. */

/* After a stop, four timed calls go on as restart_syscall. Their number is lost, but their arguments are
 * still in the registers, and differ in shape. */
static int64_t restarted_number(const tg_blocked_call *call) {
    const uint64_t *argument = call->argument;
    if (argument[0] < 16)
        return limit_at(call->pid, argument[2], 1e-9) >= 0 ? SYS_clock_nanosleep : SYS_restart_syscall;
    int command = (int)argument[1] & FUTEX_CMD_MASK;
    bool like_futex = argument[1] == FUTEX_WAIT_PRIVATE ||
                      (command == FUTEX_WAIT_BITSET && (uint32_t)argument[5] == FUTEX_BITSET_MATCH_ANY);
    if (like_futex && limit_at(call->pid, argument[3], 1e-9) >= 0)
        return SYS_futex;
    if (argument[1] > 0 && argument[1] <= UINT16_MAX)
        return SYS_restart_syscall; /* stands for poll, which not every processor has a number for */
    return limit_at(call->pid, argument[0], 1e-9) >= 0 ? SYS_nanosleep : -1;
}

static tg_wait classify(const tg_blocked_call *call, double *limit) {
    const uint64_t *argument = call->argument;
    int64_t pid = call->pid;
    switch (call->number) {
    case SYS_nanosleep:
        *limit = limit_at(pid, argument[0], 1e-9);
        return TG_WAIT_SLEEP;
    case SYS_clock_nanosleep:
        *limit = argument[1] & TIMER_ABSTIME ? limit_until(pid, argument[2], (clockid_t)argument[0])
                                             : limit_at(pid, argument[2], 1e-9);
        return TG_WAIT_SLEEP;
#ifdef SYS_select /* aarch64 has only the newer forms */
    case SYS_select:
        *limit = limit_at(pid, argument[4], 1e-6);
        return wait_in_select(call);
    case SYS_pause:
        return TG_WAIT_LOCK;
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
        *limit = limit_in_milliseconds(argument[3]);
        return wait_in_epoll(call);
    case CALL_EPOLL_PWAIT2:
        *limit = limit_at(pid, argument[3], 1e-9);
        return wait_in_epoll(call);
#ifdef SYS_poll
    case SYS_poll:
#endif
    case SYS_restart_syscall:
        *limit = limit_in_milliseconds(argument[2]);
        return wait_in_poll(call);
    case SYS_ppoll:
        *limit = limit_at(pid, argument[2], 1e-9);
        return wait_in_poll(call);
    case SYS_pselect6:
        *limit = limit_at(pid, argument[4], 1e-9);
        return wait_in_select(call);
    case SYS_futex:
        *limit = futex_limit(call);
        return TG_WAIT_LOCK;
    case SYS_rt_sigtimedwait:
        *limit = limit_at(pid, argument[2], 1e-9);
        return TG_WAIT_LOCK;
    case SYS_semtimedop:
        *limit = limit_at(pid, argument[3], 1e-9);
        return TG_WAIT_LOCK;
    case SYS_rt_sigsuspend:
    case SYS_semop:
    case SYS_flock:
    case SYS_fcntl:
        return TG_WAIT_LOCK;
#ifdef SYS_vfork
    case SYS_vfork:
#endif
    case SYS_wait4:
    case SYS_waitid:
        return TG_WAIT_CHILD;
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_accept:
    case SYS_accept4:
        return wait_on(call, (int)argument[0], true);
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
    case SYS_connect:
        return wait_on(call, (int)argument[0], false);
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_io_getevents:
        return TG_WAIT_DISK;
    default:
        return TG_WAIT_UNKNOWN;
    }
}

tg_wait tg_blocked_classify(tg_blocked_call *call, double *seconds) {
    if (call->number == SYS_restart_syscall)
        call->number = restarted_number(call);
    double limit = FOR_EVER;
    tg_wait wait = classify(call, &limit);
    *seconds = limit > 0 ? limit : 0;
    if (wait == TG_WAIT_SLEEP && limit < 0) /* only a signal can end it */
        return TG_WAIT_LOCK;
    return wait == TG_WAIT_LOCK && limit >= 0 ? TG_WAIT_TIMED_LOCK : wait;
}

bool tg_blocked_is_fragile(const tg_blocked_call *call) {
    switch (call->number) {
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
    case SYS_connect:
    case SYS_close:
#if !defined(__x86_64__) /* see hide_interruption in pause.c */
    case SYS_epoll_pwait:
    case CALL_EPOLL_PWAIT2:
    case SYS_rt_sigtimedwait:
    case SYS_semop:
    case SYS_semtimedop:
#endif
        return true;
    case SYS_recvfrom:
        return call->argument[3] & MSG_WAITALL;
    case SYS_recvmsg:
        return call->argument[2] & MSG_WAITALL;
    default:
        return false;
    }
}
