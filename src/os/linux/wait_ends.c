/* A wait names descriptors or a word of memory. We look for the same pipe, file or mapping, or for the peer
 * of the socket, among the job's processes. What is not there is outside the job. */
#include "os/wait_ends.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"
#include "os/file.h"
#include "os/linux/blocked.h"
#include "os/linux/maps.h"
#include "os/linux/procfs.h"
#include "os/memory.h"

enum { LINK = 512 };

typedef struct {
    tg_wait_ends *job;
    int64_t pid;
    tg_end_visitor *visit;
    void *context;
    int descriptors; /* that the wait names */
} search;

static void found(const search *self, tg_end_kind kind) {
    self->visit(self->context, (tg_end){.kind = kind});
}

/* Descriptors. */

/* Reads "pipe:[INODE]", "socket:[INODE]", "anon_inode:KIND" or a path, and returns its hash. Unlike stat,
 * this does not ask the file system, which may be stalled. */
static uint64_t read_link(int64_t pid, int descriptor, char link[LINK]) {
    char path[64];
    TG_FORMAT(path, "/proc/%lld/fd/%d", (long long)pid, descriptor);
    ssize_t length = readlink(path, link, LINK - 1);
    link[length > 0 ? length : 0] = '\0';
    return tg_text_hash(TG_HASH_START, link, strlen(link));
}

typedef enum { ANY, READER, WRITER, LOCKER, OTHER_LOCKER } holder;

static bool holds_as(const search *self, const tg_descriptor *descriptor, holder role) {
    char info[512];
    tg_procfs_read(info, sizeof info, "/proc/%lld/fdinfo/%d", (long long)descriptor->pid, descriptor->number);
    if (role >= LOCKER)
        return strstr(info, "lock:") && (role == LOCKER || descriptor->pid != self->pid);
    return role == ANY ||
           (tg_procfs_field(info, "flags:", 8) & O_ACCMODE) != (role == READER ? O_WRONLY : O_RDONLY);
}

/* A descriptor of ours counts as outside: it is the job's output, or one that our own parent shares. */
static void find_holders(const search *self, uint64_t file, holder role, tg_end_kind outside) {
    tg_wait_ends *job = self->job;
    for (int i = job->descriptors.count ? -1 : job->count; i >= 0; i--) {
        int64_t pid = i < job->count ? job->pids[i] : getpid();
        char path[64], link[LINK];
        TG_FORMAT(path, "/proc/%lld/fd", (long long)pid);
        TG_EACH_ENTRY (entry, path) {
            int number = (int)strtol(entry.name, NULL, 10);
            tg_descriptor descriptor = {pid, number, read_link(pid, number, link)};
            if (!TG_ARRAY_ADD(job->descriptors, descriptor))
                break;
        }
    }
    bool is_inside = false, is_ours = false;
    for (size_t i = 0; i < job->descriptors.count; i++) {
        const tg_descriptor *each = &job->descriptors.items[i];
        if (each->file != file || !holds_as(self, each, role))
            continue;
        *(each->pid == getpid() ? &is_ours : &is_inside) = true;
        self->visit(self->context, (tg_end){TG_END_PROCESS, each->pid, each->number});
    }
    if (is_ours || !is_inside)
        found(self, outside);
}

/* Sockets. Each function is false for a socket of another kind. A peer of 0 is unknown, or remote. */

enum { STATE_LISTENING = 10 };

/* See sock_diag(7). */
static bool find_local_peer(uint64_t inode, uint64_t *peer, unsigned long *state) {
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } question = {{sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
                  {AF_UNIX, 0, 0, ~0U, (uint32_t)inode, UDIAG_SHOW_PEER, {~0U, ~0U}}};
    struct {
        struct nlmsghdr header;
        struct unix_diag_msg body;
        struct rtattr attribute;
        uint32_t value, rest[16];
    } answer = {0};
    int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0)
        return false;
    bool answered = send(kernel, &question, sizeof question, 0) > 0 &&
                    recv(kernel, &answer, sizeof answer, MSG_DONTWAIT) > 0;
    close(kernel);
    *peer = answer.attribute.rta_type == UNIX_DIAG_PEER ? answer.value : 0;
    *state = answer.body.udiag_state;
    return answered && answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
}

/* Has a line " LOCAL REMOTE STATE #INODE\n" for each TCP socket. */
static char *list_connections(void) {
    char *list = NULL, line[256], local[48], remote[48], state[4], inode[24];
    size_t size;
    FILE *out = open_memstream(&list, &size);
    for (int version = 0; out && version < 2; version++) {
        FILE *table = fopen(version ? "/proc/net/tcp6" : "/proc/net/tcp", "re");
        while (table && fgets(line, sizeof line, table))
            if (sscanf(line, "%*s %47s %47s %3s %*s %*s %*s %*s %*s %23s", local, remote, state, inode) == 4)
                fprintf(out, "\n %s %s %s #%s\n", local, remote, state, inode);
        if (table)
            fclose(table);
    }
    if (out)
        fclose(out);
    return list;
}

static bool find_tcp_peer(tg_wait_ends *job, uint64_t inode, uint64_t *peer, unsigned long *state) {
    char wanted[128], local[48], remote[48], number[4];
    if (!job->connections)
        job->connections = list_connections();
    TG_FORMAT(wanted, "#%llu\n", (unsigned long long)inode);
    const char *line = job->connections ? strstr(job->connections, wanted) : NULL;
    while (line && *line != '\n')
        line--;
    if (!line || sscanf(line, "%47s %47s %3s", local, remote, number) != 3)
        return false;
    *state = strtoul(number, NULL, 16);
    TG_FORMAT(wanted, "\n %s %s ", remote, local);
    line = strstr(job->connections, wanted);
    *peer = line ? tg_procfs_field(line, "#", 10) : 0;
    return true;
}

static void follow_socket(const search *self, uint64_t inode) {
    uint64_t peer = 0;
    unsigned long state = 0;
    bool is_local = find_local_peer(inode, &peer, &state);
    if (!is_local && !find_tcp_peer(self->job, inode, &peer, &state)) {
        found(self, TG_END_CLIENT); /* of datagrams, for one */
        return;
    }
    char link[64];
    TG_FORMAT(link, "socket:[%llu]", (unsigned long long)peer);
    find_holders(self, tg_text_hash(TG_HASH_START, link, strlen(link)), ANY,
                 state == STATE_LISTENING ? TG_END_CLIENT
                 : is_local               ? TG_END_PIPE
                                          : TG_END_SERVER);
}

static void follow_descriptor(void *context, int descriptor, bool reading, tg_wait wait) {
    search *self = context;
    char link[LINK];
    uint64_t file = read_link(self->pid, descriptor, link);
    self->descriptors++;
    if (tg_text_starts_with(link, "socket:"))
        follow_socket(self, tg_procfs_field(link, "[", 10));
    else if (tg_text_starts_with(link, "pipe:"))
        find_holders(self, file, reading ? WRITER : READER, TG_END_PIPE);
    else if (wait == TG_WAIT_PIPE) /* anyone may yet open a FIFO */
        found(self, TG_END_PIPE);
    else if (strstr(link, "[eventfd]"))
        found(self, TG_END_MEMORY);
    else if (tg_text_starts_with(link, "/dev/nvidia") || tg_text_starts_with(link, "/dev/dri/") ||
             strcmp(link, "/dev/kfd") == 0 || strcmp(link, "/dev/dxg") == 0)
        found(self, TG_END_GPU);
    else
        found(self, wait == TG_WAIT_DISK ? TG_END_DISK : TG_END_EVENT);
}

/* Memory. */

typedef struct {
    uint64_t address, inode;
    bool is_found, is_public;
} mapping_search;

static bool find_mapping(void *context, const tg_mapping *mapping) {
    mapping_search *wanted = context;
    wanted->is_found = wanted->inode ? mapping->inode == wanted->inode
                                     : mapping->start <= wanted->address && wanted->address < mapping->end;
    if (wanted->is_found) {
        wanted->inode = mapping->inode;
        /* Python's own semaphores have a name only so that its children can open them. */
        wanted->is_public = mapping->inode && !strstr(mapping->path, "(deleted)") &&
                            !strstr(mapping->path, "/sem.mp-") && !strstr(mapping->path, "/sem.loky-");
    }
    return !wanted->is_found;
}

static void follow_futex(const search *self, const uint64_t *argument) {
    enum { CONTENDED = 2, OWNER_OFFSET = 8 };
    /* glibc keeps a mutex's owner beside its word, and pthread_join waits on the thread's own number. */
    bool is_private = argument[1] & FUTEX_PRIVATE_FLAG;
    int32_t thread = is_private ? 0 : (int32_t)argument[2];
    if (argument[1] == FUTEX_WAIT_PRIVATE && (uint32_t)argument[2] == CONTENDED)
        tg_memory_read(self->pid, argument[0] + OWNER_OFFSET, &thread, sizeof thread);
    tg_procfs_status status;
    if (thread > CONTENDED && tg_procfs_read_status(self->pid, thread, &status)) {
        self->visit(self->context, (tg_end){TG_END_THREAD, self->pid, thread});
        return;
    }
    found(self, TG_END_MEMORY);
    mapping_search shared = {.address = argument[0]};
    if (!is_private)
        tg_maps_visit(self->pid, find_mapping, &shared);
    if (shared.is_public)
        found(self, TG_END_LOCK_HOLDER);
    for (int i = 0; shared.inode && i < self->job->count; i++) {
        mapping_search other = {.inode = shared.inode};
        if (self->job->pids[i] != self->pid)
            tg_maps_visit(self->job->pids[i], find_mapping, &other);
        if (other.is_found)
            self->visit(self->context, (tg_end){TG_END_PROCESS, self->job->pids[i], -1});
    }
}

/* Only a signal ends a pause, and these are the ones that programs are woken with. */
static bool catches_a_waking_signal(int64_t pid) {
    char status[4096];
    tg_procfs_read(status, sizeof status, "/proc/%lld/status", (long long)pid);
    return tg_procfs_field(status, "SigCgt:", 16) << 1 &
           (1 << SIGALRM | 1 << SIGHUP | 1 << SIGUSR1 | 1 << SIGUSR2 | 1 << SIGCONT);
}

void tg_wait_ends_visit(tg_wait_ends *job, int64_t pid, int64_t thread, const tg_thread_activity *activity,
                        tg_end_visitor *visit, void *context) {
    search self = {job, pid, visit, context, 0};
    tg_blocked_call call;
    char link[LINK];
    double seconds;
    if (!tg_blocked_read(pid, thread, &call)) {
        /* Unless it has woken since, we may not look. */
        found(&self, activity->wait == TG_WAIT_DISK      ? TG_END_DISK
                     : activity->wait == TG_WAIT_UNKNOWN ? TG_END_UNKNOWN
                                                         : TG_END_MEMORY);
        return;
    }
    call.visit = follow_descriptor;
    call.context = &self;
    tg_wait wait = tg_blocked_classify(&call, &seconds);
    if (call.number == SYS_ioctl && activity->wait != TG_WAIT_DISK)
        follow_descriptor(&self, (int)call.argument[0], true, wait);
    else if (activity->wait == TG_WAIT_DISK) /* a driver that holds a thread so may be wedged */
        found(&self, call.number == SYS_ioctl ? TG_END_UNKNOWN : TG_END_DISK);
    else if (call.number == SYS_futex)
        follow_futex(&self, call.argument);
    else if (call.number == SYS_flock || call.number == SYS_fcntl)
        find_holders(&self, read_link(pid, (int)call.argument[0], link),
                     call.number == SYS_fcntl && call.argument[1] == F_SETLKW ? OTHER_LOCKER : LOCKER,
                     TG_END_LOCK_HOLDER);
    else if (wait == TG_WAIT_CHILD)
        visit(context, (tg_end){TG_END_CHILD, call.number == SYS_wait4 ? (int32_t)call.argument[0] : 0, 0});
    else if (call.number == SYS_semop || call.number == SYS_semtimedop)
        found(&self, TG_END_LOCK_HOLDER);
    else if (!self.descriptors && wait != TG_WAIT_SLEEP &&
             (wait != TG_WAIT_LOCK || call.number == SYS_rt_sigtimedwait || catches_a_waking_signal(pid)))
        found(&self, TG_END_EVENT);
}
