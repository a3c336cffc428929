/* The keeper is the job's parent and a subreaper, so every orphan comes to it, setsid or not. It has a
 * process group of its own and blocks all signals, so it outlives whatever kills the supervisor. */
#include <dirent.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "os/clock.h"
#include "os/linux/keeper.h"
#include "os/linux/procfs.h"

enum { BATCH = 4096, SWEEPER_SECONDS = 10 };

/* torch_shm_manager, as the kernel shortens it. Two seconds after its last client has died, it removes their
 * files from /dev/shm and exits. Killed with them, it would leave that memory taken until the next boot. */
static const char sweeper[] = "torch_shm_manag";

typedef struct {
    int32_t pid, parent;
} relation;

/* The caller frees the result. */
static relation *list_processes(size_t *count, bool with_sweeper) {
    relation *all = NULL;
    size_t capacity = 0;
    *count = 0;
    DIR *proc = opendir("/proc");
    for (struct dirent *entry; proc && (entry = readdir(proc));) {
        tg_procfs_status status;
        int32_t pid = (int32_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || !tg_procfs_read_status(pid, 0, &status) ||
            (status.state == 'Z' && status.threads <= 1) ||
            (!with_sweeper && strcmp(status.name, sweeper) == 0))
            continue;
        if (*count == capacity) {
            relation *larger = realloc(all, (capacity += BATCH) * sizeof *all);
            if (!larger)
                break;
            all = larger;
        }
        all[(*count)++] = (relation){pid, (int32_t)status.parent};
    }
    if (proc)
        closedir(proc);
    return all;
}

static bool is_one_of(const tg_job_streams *streams, pid_t pid, int descriptor) {
    char path[64];
    struct stat file;
    TG_FORMAT(path, "/proc/%d/fd/%d", pid, descriptor);
    return stat(path, &file) == 0 && (file.st_ino == streams->output || file.st_ino == streams->errors);
}

/* A job means a process to outlive it by starting another program, by setsid, by nohup, by leading its output
 * elsewhere, or by a script's `&`, which has it ignore the keyboard's signals. What is left is a copy of the
 * job itself, such as a pool's worker, which would wait for ever and keep its memory. */
static bool is_detached(const tg_job_streams *streams, pid_t pid) {
    static const uint64_t hangup = 1 << (SIGHUP - 1), keyboard = 1 << (SIGINT - 1) | 1 << (SIGQUIT - 1);
    char status[4096];
    tg_procfs_status process;
    if (!tg_procfs_read_status(pid, 0, &process) ||
        !tg_procfs_read(status, sizeof status, "/proc/%d/status", pid))
        return false;
    uint64_t ignored = tg_procfs_field(status, "SigIgn:", 16);
    return !process.is_bare_fork || getsid(pid) != getsid(0) || (ignored & hangup) ||
           (ignored & keyboard) == keyboard || !is_one_of(streams, pid, STDOUT_FILENO);
}

static int descendants(pid_t root, const tg_job_streams *attached_to, int64_t *pids, int64_t *parents,
                       int capacity, bool with_sweeper) {
    size_t count;
    relation *all = list_processes(&count, with_sweeper);
    int found = 0;
    for (int next = -1; next < found; next++) {
        int64_t parent = next < 0 ? root : pids[next];
        for (size_t i = 0; i < count && found < capacity; i++) {
            if (all[i].parent != parent || (attached_to && is_detached(attached_to, all[i].pid)))
                continue;
            if (parents)
                parents[found] = parent;
            pids[found++] = all[i].pid;
        }
    }
    free(all);
    return found;
}

int tg_keeper_descendants(pid_t root, const tg_job_streams *attached_to, int64_t *pids, int64_t *parents,
                          int capacity) {
    return descendants(root, attached_to, pids, parents, capacity, false);
}

void tg_keeper_main(pid_t job) {
    static int64_t pids[BATCH];
    prctl(PR_SET_NAME, TG_KEEPER_NAME);
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    struct pollfd events[] = {{.fd = signalfd(-1, &child, SFD_NONBLOCK), .events = POLLIN},
                              {.fd = STDIN_FILENO, .events = POLLIN}};
    double swept_by = 0;
    tg_job_streams streams;
    const tg_job_streams *attached_to = NULL;
    for (bool killing = false;;) {
        int status;
        pid_t ended;
        while ((ended = waitpid(-1, &status, WNOHANG | __WALL)) > 0)
            if (ended == job)
                send(STDIN_FILENO, &status, sizeof status, MSG_NOSIGNAL);
        if (ended < 0)
            _exit(0);
        if (attached_to && !descendants(getpid(), attached_to, pids, NULL, 1, false))
            _exit(0);
        /* Again and again, because a process may fork between the listing and its death. */
        int count =
            killing ? descendants(getpid(), attached_to, pids, NULL, BATCH, tg_clock_now() > swept_by) : 0;
        for (int i = 0; i < count; i++)
            kill((pid_t)pids[i], SIGKILL);
        poll(events, killing ? 1 : 2, killing || attached_to ? 100 : -1);
        if (!killing && events[1].revents) {
            killing = recv(STDIN_FILENO, &streams, sizeof streams, MSG_WAITALL) != sizeof streams;
            attached_to = killing ? attached_to : &streams;
            swept_by = tg_clock_now() + SWEEPER_SECONDS;
        }
        struct signalfd_siginfo ignored;
        (void)!read(events[0].fd, &ignored, sizeof ignored);
    }
}
