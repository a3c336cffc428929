#include "os/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "os/clock.h"
#include "os/error.h"
#include "os/inspect.h"
#include "os/linux/keeper.h"
#include "os/linux/procfs.h"
#include "os/startup.h"

enum { MOST_SIGNALLED = 1024 };

const int tg_tree_avoidable_cpus = CPU_SETSIZE;

struct tg_tree {
    pid_t keeper, job;
    int socket; /* to the keeper */
    atomic_bool job_ended;
    tg_job_streams streams;
    atomic_bool releases;
    pthread_t thread;
    tg_tree_callback *callback;
    void *context;
};

/* What the job writes to the report pipe: once with its number, and again if exec fails. */
typedef struct {
    pid_t pid;
    int failure;
} start_report;

static void avoid_cores(const tg_tree_request *request) {
    cpu_set_t cores;
    if (!request->avoided_count || sched_getaffinity(0, sizeof cores, &cores) != 0)
        return;
    for (int i = 0; i < request->avoided_count; i++)
        CPU_CLR(request->avoided_cores[i], &cores);
    sched_setaffinity(0, sizeof cores, &cores);
}

static _Noreturn void become_job(const tg_tree_request *request, pid_t supervisor, pid_t group, int report) {
    start_report message = {.pid = getpid()};
    (void)!write(report, &message, sizeof message);
    setpgid(0, group);
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* in case the keeper itself is killed */
    tg_inspect_allow(supervisor);
    avoid_cores(request);
    dup2((int)request->output, STDOUT_FILENO);
    dup2((int)request->errors, STDERR_FILENO);
    for (char *const *variable = request->variables; *variable; variable++)
        putenv(*variable);
    tg_signals_restore();
    execvp(request->arguments[0], request->arguments);
    message.failure = errno;
    (void)!write(report, &message, sizeof message);
    _exit(127);
}

static _Noreturn void become_keeper(const tg_tree_request *request, int socket, int report) {
    pid_t supervisor = getppid(), group = getpgrp();
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setpgid(0, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t job = fork();
    if (job == 0)
        become_job(request, supervisor, group, report);
    if (job < 0)
        _exit(1);
    dup2(socket, STDIN_FILENO);
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    fcntl((int)request->lock, F_SETFD, 0);
    char number[16];
    TG_FORMAT(number, "%d", job);
    execl(tg_startup_program(), TG_KEEPER_NAME, number, (char *)NULL);
    _exit(1);
}

/* We are a subreaper too, so if someone kills the keeper, its orphans come to us. Our own other children
 * (the witness, helpers) are told apart by being this program. */
static void end_strays(void) {
    static int64_t pids[MOST_SIGNALLED];
    tg_file_info ours, theirs;
    for (bool found = tg_file_describe(tg_startup_program(), &ours, NULL); found; tg_clock_sleep(0.01)) {
        found = false;
        for (int i = 0, count = tg_keeper_descendants(getpid(), NULL, pids, NULL, MOST_SIGNALLED); i < count;
             i++) {
            char program[64];
            TG_FORMAT(program, "/proc/%d/exe", (int)pids[i]);
            if (tg_file_describe(program, &theirs, NULL) && theirs.inode == ours.inode)
                continue;
            if (kill((pid_t)pids[i], SIGKILL) == 0) {
                found = true;
                waitpid((pid_t)pids[i], NULL, 0);
            }
        }
    }
}

static void *wait_for_tree(void *context) {
    tg_tree *tree = context;
    int status;
    if (TEMP_FAILURE_RETRY(recv(tree->socket, &status, sizeof status, MSG_WAITALL)) != sizeof status)
        status = W_EXITCODE(0, SIGKILL);
    tree->job_ended = true;
    tg_exit exit = tg_exit_from_status(status);
    tree->callback(tree->context, &exit);
    if (TEMP_FAILURE_RETRY(waitpid(tree->keeper, &status, 0)) < 0 || status != 0)
        end_strays();
    tree->callback(tree->context, NULL);
    return NULL;
}

static bool await_exec(tg_tree *tree, const char *program, int report, int *shell_code, tg_error *error) {
    start_report message = {0};
    while (TEMP_FAILURE_RETRY(read(report, &message, sizeof message)) > 0)
        continue;
    tree->job = message.pid;
    if (!message.pid)
        return tg_fail(error, TG_ERROR_OTHER, "cannot start a process for %s", program);
    if (!message.failure)
        return true;
    *shell_code = message.failure == ENOENT ? 127 : 126;
    errno = message.failure;
    if (errno == ENOENT && !strchr(program, '/'))
        return tg_fail(error, TG_ERROR_NOT_FOUND, "%s: command not found", program);
    if (errno == ENOENT && access(program, F_OK) == 0)
        return tg_fail(error, TG_ERROR_NOT_FOUND,
                       "cannot run %s: the interpreter that its first line names is missing, or the file has "
                       "Windows line endings",
                       program);
    return tg_os_fail(error, "cannot run %s", program);
}

tg_tree *tg_tree_start(const tg_tree_request *request, tg_tree_callback *callback, void *context,
                       int *shell_code, tg_error *error) {
    int sockets[2] = {-1, -1}, report[2] = {-1, -1};
    tg_tree *tree = calloc(1, sizeof *tree);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    bool ok = tree && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0 &&
              pipe2(report, O_CLOEXEC) == 0 && (tree->keeper = fork()) >= 0;
    if (!ok)
        tg_os_fail(error, "cannot start a process");
    else if (tree->keeper == 0)
        become_keeper(request, sockets[1], report[1]);
    close(sockets[1]);
    close(report[1]);
    ok = ok && await_exec(tree, request->arguments[0], report[0], shell_code, error);
    close(report[0]);
    if (ok) {
        tree->socket = sockets[0];
        tree->streams = (tg_job_streams){tg_file_inode(request->output), tg_file_inode(request->errors)};
        tree->callback = callback;
        tree->context = context;
        if ((errno = pthread_create(&tree->thread, NULL, wait_for_tree, tree)) == 0)
            return tree;
        tg_os_fail(error, "cannot start a thread");
    }
    close(sockets[0]);
    if (tree && tree->keeper > 0)
        waitpid(tree->keeper, NULL, 0);
    free(tree);
    return NULL;
}

static bool catches(int64_t pid, int number) {
    char status[4096];
    return tg_procfs_read(status, sizeof status, "/proc/%lld/status", (long long)pid) &&
           tg_procfs_field(status, "SigCgt:", 16) >> (number - 1) & 1;
}

/* SIGUSR1 would kill a shell script that has no trap, while the trainer under it is waiting for just that.
 * So it goes to the topmost processes that have a handler. Returns whether there was one. */
static bool send_to_handlers(int64_t pid, int number, const int64_t *pids, const int64_t *parents,
                             int count) {
    if (catches(pid, number))
        return kill((pid_t)pid, number) == 0;
    bool sent = false;
    for (int i = 0; i < count; i++)
        if (parents[i] == pid)
            sent |= send_to_handlers(pids[i], number, pids, parents, count);
    return sent;
}

void tg_tree_signal(tg_tree *tree, tg_signal signal, bool shared) {
    int64_t pids[MOST_SIGNALLED], parents[MOST_SIGNALLED];
    int count = tg_keeper_descendants(tree->keeper, tree->releases ? &tree->streams : NULL, pids, parents,
                                      MOST_SIGNALLED);
    int number = tg_signal_number(signal);
    for (int i = 0; i < count; i++) {
        pid_t pid = (pid_t)pids[i];
        bool is_target = tree->job_ended ? parents[i] == tree->keeper : pid == tree->job;
        if (signal != TG_SIGNAL_RESIZE && (!is_target || (shared && getpgid(pid) == getpgrp())))
            continue;
        if ((signal != TG_SIGNAL_USER1 && signal != TG_SIGNAL_USER2) ||
            !send_to_handlers(pid, number, pids, parents, count))
            kill(pid, number);
    }
}

bool tg_tree_catches(const tg_tree *tree, tg_signal signal) {
    int64_t pids[MOST_SIGNALLED];
    for (int i = 0, count = tg_tree_list(tree, pids, MOST_SIGNALLED); i < count; i++)
        if (catches(pids[i], tg_signal_number(signal)))
            return true;
    return false;
}

void tg_tree_release_detached(tg_tree *tree) {
    tree->releases = true;
    send(tree->socket, &tree->streams, sizeof tree->streams, MSG_NOSIGNAL);
}

int64_t tg_tree_first_pid(const tg_tree *tree) {
    return tree->job;
}

void tg_tree_kill(tg_tree *tree) {
    shutdown(tree->socket, SHUT_WR);
}

/* A hand-over's processes wait on sockets, which would look as if somebody could still answer the job. */
static bool only_waits_for_us(int64_t pid) {
    tg_procfs_status status;
    return tg_procfs_read_status(pid, 0, &status) &&
           (strcmp(status.name, TG_PROXY_NAME) == 0 || strcmp(status.name, TG_WAITING_NAME) == 0 ||
            tg_text_starts_with(status.name, TG_RELAY_NAME));
}

int tg_tree_list(const tg_tree *tree, int64_t *pids, int capacity) {
    int room = capacity + 128, count = 0;
    int64_t *all = calloc((size_t)room, sizeof *all);
    int found =
        all ? tg_keeper_descendants(tree->keeper, tree->releases ? &tree->streams : NULL, all, NULL, room)
            : 0;
    for (int i = 0; i < found && count < capacity; i++)
        if (!only_waits_for_us(all[i]))
            pids[count++] = all[i];
    free(all);
    return count;
}

void tg_tree_free(tg_tree *tree) {
    pthread_join(tree->thread, NULL);
    close(tree->socket);
    free(tree);
}
