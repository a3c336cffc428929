#include "os/handover.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "os/clock.h"
#include "os/linux/procfs.h"

enum { MOST_DESCRIPTORS = 64, SOCKET_KIND = SOCK_SEQPACKET | SOCK_CLOEXEC };

/* These are descriptors, by the numbers that they have in the process that lists them. */
typedef struct {
    int count, numbers[MOST_DESCRIPTORS];
} descriptors;

typedef struct {
    int number, is_for_group;
} passed_signal;

static int to_relay = -1, to_standby = -1, listener = -1, to_proxy = -1;
static pid_t relay;

/* Lists those that a new program would get, which are the inherited ones until Python runs a script. */
static bool list_inherited(descriptors *list) {
    DIR *folder = opendir("/proc/self/fd");
    bool ok = folder != NULL;
    *list = (descriptors){0};
    for (struct dirent *entry; ok && (entry = readdir(folder));) {
        int number = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && fcntl(number, F_GETFD) == 0 && (ok = list->count < MOST_DESCRIPTORS))
            list->numbers[list->count++] = number;
    }
    if (folder)
        closedir(folder);
    return ok;
}

static void close_all(const descriptors *list) {
    for (int at = 0; at < list->count; at++)
        close(list->numbers[at]);
}

typedef union {
    struct cmsghdr header;
    char room[CMSG_SPACE(MOST_DESCRIPTORS * sizeof(int))];
} rights;

static bool send_descriptors(int socket, descriptors *list) {
    size_t size = (size_t)list->count * sizeof(int);
    rights control = {{.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), list->numbers, size);
    struct msghdr message = {.msg_iov = &(struct iovec){list, sizeof *list},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_SPACE(size)};
    return sendmsg(socket, &message, MSG_NOSIGNAL) == sizeof *list;
}

/* `theirs` gets the sender's numbers, and `ours` the same descriptors as we have them now. */
static bool receive_descriptors(int socket, descriptors *theirs, descriptors *ours) {
    rights control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){theirs, sizeof *theirs},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) != sizeof *theirs ||
        control.header.cmsg_len != CMSG_LEN((size_t)theirs->count * sizeof(int)))
        return false;
    ours->count = theirs->count;
    memcpy(ours->numbers, CMSG_DATA(&control.header), (size_t)ours->count * sizeof(int));
    return true;
}

/* Returns the process at a socket's other end, or 0 if it is another user's. */
static pid_t peer_of(int socket) {
    struct ucred peer;
    bool is_known = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0;
    return is_known && peer.uid == geteuid() ? peer.pid : 0;
}

static sigset_t only(int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

bool tg_handover_prepare(void) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCKET_KIND, 0, pair) != 0)
        return false;
    to_relay = pair[0];
    to_standby = pair[1];
    relay = getpid();
    return true;
}

/* systemd and Slurm signal one process after another, so our own signal may be a moment behind. */
static void pass_on(passed_signal passed, pid_t standby) {
    sigset_t asked = only(passed.number);
    struct timespec patience = {.tv_nsec = passed.is_for_group ? 0 : 100000000};
    if (TEMP_FAILURE_RETRY(sigtimedwait(&asked, NULL, &patience)) != passed.number)
        kill(passed.is_for_group ? -standby : standby, passed.number);
}

/* Leaves a child that has ended unreaped, and gives its status as waitpid would. */
static bool has_ended(pid_t child, int *status) {
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) != 0)
        return true;
    if (info.si_pid)
        *status = info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) : W_EXITCODE(0, info.si_status);
    return info.si_pid != 0;
}

void tg_handover_relay(int64_t standby) {
    sigset_t all, child = only(SIGCHLD);
    descriptors inherited, sent, got;
    bool leads_session = getsid(0) == getpid();
    char name[16];
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_NAME, TG_RELAY_NAME);
    close(to_relay);
    list_inherited(&inherited);
    close_all(&inherited);
    if (!receive_descriptors(to_standby, &sent, &got))
        _exit(0);

    pid_t pid = (pid_t)standby, proxy = peer_of(to_proxy = got.numbers[0]);
    struct pollfd events[] = {{.fd = to_proxy, .events = POLLIN},
                              {.fd = signalfd(-1, &child, SFD_NONBLOCK), .events = POLLIN}};
    if (events[1].fd < 0 || (!leads_session && (setpgid(0, getpgid(proxy)) || setpgid(pid, getpgrp()))))
        _exit(1);
    while (sigtimedwait(&all, NULL, &(struct timespec){0}) > 0)
        continue;
    TG_FORMAT(name, TG_RELAY_NAME "%d", proxy);
    prctl(PR_SET_NAME, name);
    if (send(to_proxy, "", 1, MSG_NOSIGNAL) != 1 || send(to_standby, "", 1, MSG_NOSIGNAL) != 1)
        _exit(1);

    int status = W_EXITCODE(0, SIGKILL);
    while (!has_ended(pid, &status)) {
        passed_signal passed;
        poll(events, TG_COUNT(events), -1);
        sigtimedwait(&child, NULL, &(struct timespec){0});
        if (events[0].revents && recv(to_proxy, &passed, sizeof passed, 0) == sizeof passed) {
            pass_on(passed, pid);
        } else if (events[0].revents) {
            kill(leads_session ? -pid : pid, SIGKILL);
            events[0].fd = -1;
        }
    }
    send(to_proxy, &status, sizeof status, MSG_NOSIGNAL);
    /* The supervisor reads a rank's ending from its zombie, so the standby stays one as long as the proxy. */
    while (kill(proxy, 0) == 0)
        tg_clock_sleep(0.005);
    waitpid(pid, NULL, 0);
    _exit(0);
}

/* With no name given, the kernel chooses a free one, which is in no folder. */
bool tg_handover_listen(tg_handover_address *address) {
    struct sockaddr_un own = {.sun_family = AF_UNIX};
    close(to_standby);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getsid(0) == relay)
        setsid();
    listener = socket(AF_UNIX, SOCKET_KIND, 0);
    bool ok = getppid() == relay && bind(listener, (struct sockaddr *)&own, sizeof own.sun_family) == 0 &&
              getsockname(listener, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0 &&
              listen(listener, 8) == 0;
    address->pid = getpid();
    return ok && TG_FORMAT(address->name, "%s", own.sun_path + 1);
}

bool tg_handover_await(void) {
    prctl(PR_SET_NAME, TG_WAITING_NAME);
    while ((to_proxy = TEMP_FAILURE_RETRY(accept4(listener, NULL, NULL, SOCK_CLOEXEC))) >= 0 &&
           !peer_of(to_proxy))
        close(to_proxy);
    close(listener);
    return to_proxy >= 0;
}

static bool move_above(int *number, int highest) {
    int moved = fcntl(*number, F_DUPFD_CLOEXEC, highest + 1);
    close(*number);
    return (*number = moved) >= 0;
}

bool tg_handover_accept(const char *name) {
    descriptors inherited, wanted, got;
    if (!list_inherited(&inherited) || !receive_descriptors(to_proxy, &wanted, &got))
        return false;
    int highest = 0;
    for (int at = 0; at < wanted.count; at++)
        highest = wanted.numbers[at] > highest ? wanted.numbers[at] : highest;
    bool ok = move_above(&to_proxy, highest) && move_above(&to_relay, highest);
    for (int at = 0; ok && at < got.count; at++)
        ok = move_above(&got.numbers[at], highest);
    close_all(&inherited);
    /* A library may have opened a file under a number that is wanted. */
    for (int at = 0; ok && at < got.count; at++)
        ok = fcntl(wanted.numbers[at], F_GETFD) < 0 && dup2(got.numbers[at], wanted.numbers[at]) >= 0;
    close_all(&got);
    prctl(PR_SET_NAME, name);
    ok = ok && send_descriptors(to_relay, &(descriptors){1, {to_proxy}}) &&
         TEMP_FAILURE_RETRY(recv(to_relay, &(char){0}, 1, 0)) == 1;
    close(to_proxy);
    close(to_relay);
    return ok;
}

void tg_handover_dismiss(tg_process standbys_relay) {
    if (standbys_relay.pid > 0 && tg_process_is_alive(standbys_relay))
        kill((pid_t)standbys_relay.pid, SIGKILL);
}

static _Noreturn void end_as(int status) {
    if (WIFEXITED(status))
        _exit(WEXITSTATUS(status));
    sigset_t fatal = only(WTERMSIG(status));
    prctl(PR_SET_DUMPABLE, 0); /* the standby has left its own core dump */
    signal(WTERMSIG(status), SIG_DFL);
    raise(WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    _exit(128 + WTERMSIG(status));
}

/* A parent that gives its child a session, as torchrun does, signals the child's whole group. */
static _Noreturn void serve_as_proxy(int connection, int signals) {
    struct pollfd events[] = {{.fd = connection, .events = POLLIN}, {.fd = signals, .events = POLLIN}};
    prctl(PR_SET_NAME, TG_PROXY_NAME);
    while (!events[0].revents) {
        struct signalfd_siginfo info;
        poll(events, TG_COUNT(events), -1);
        if (read(signals, &info, sizeof info) != sizeof info || info.ssi_signo == SIGCHLD)
            continue;
        passed_signal passed = {(int)info.ssi_signo,
                                getsid(0) == getpid() && (pid_t)info.ssi_pid == getppid()};
        send(connection, &passed, sizeof passed, MSG_NOSIGNAL);
    }
    int status;
    ssize_t size = recv(connection, &status, sizeof status, 0);
    /* The relay may have left a signal unread, and that error comes before its last message. */
    if (size < 0 && errno == ECONNRESET)
        size = recv(connection, &status, sizeof status, 0);
    end_as(size == sizeof status ? status : W_EXITCODE(0, SIGKILL));
}

void tg_handover_offer(const tg_handover_address *address) {
    struct sockaddr_un standby = {.sun_family = AF_UNIX};
    size_t length = strnlen(address->name, sizeof address->name);
    memcpy(standby.sun_path + 1, address->name, length);
    descriptors inherited;
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    int connection = socket(AF_UNIX, SOCKET_KIND, 0),
        signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    if (connection >= 0 && signals >= 0 && list_inherited(&inherited) &&
        connect(connection, (struct sockaddr *)&standby, sizeof standby.sun_family + 1 + length) == 0 &&
        peer_of(connection) == address->pid && send_descriptors(connection, &inherited) &&
        TEMP_FAILURE_RETRY(recv(connection, &(char){0}, 1, 0)) == 1) {
        close_all(&inherited); /* a reader must see the end of a pipe once the standby closes it */
        serve_as_proxy(connection, signals);
    }
    close(connection);
    close(signals);
    sigprocmask(SIG_SETMASK, &before, NULL);
}
