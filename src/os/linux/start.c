#include "os/start.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "os/file.h"
#include "os/linux/procfs.h"

static bool read_words(char *out, size_t room, uint32_t *size, const char *path) {
    size_t got;
    bool ok = tg_file_read_part(path, 0, out, room, &got, NULL) && got && got < room && !out[got - 1];
    *size = (uint32_t)got;
    return ok;
}

static bool read_link(char *out, const char *path) {
    ssize_t length = readlink(path, out, TG_PATH_MAX - 1);
    out[length > 0 ? length : 0] = '\0';
    return length > 0;
}

/* Python chooses a stream's buffering by its kind, once, as it starts. */
static uint32_t kind_of_stream(int number) {
    struct stat status;
    return fstat(number, &status) == 0 ? (status.st_mode & S_IFMT) | (uint32_t)isatty(number) : 0;
}

static uint64_t digest_file(uint64_t hash, const char *path) {
    struct stat file = {0};
    stat(path, &file);
    return tg_text_hash(hash, (uint64_t[]){file.st_dev, file.st_ino}, 2 * sizeof(uint64_t));
}

static uint64_t digest_inheritance(const tg_start *start, const char *status) {
    static const char *const labels[] = {
        "\nUmask:",      "\nTracerPid:", "\nUid:",         "\nGid:",          "\nGroups:",
        "\nSigBlk:",     "\nCapInh:",    "\nCapPrm:",      "\nCapEff:",       "\nCapBnd:",
        "\nNoNewPrivs:", "\nSeccomp:",   "\nTHP_enabled:", "\nCpus_allowed:", "\nMems_allowed:"};
    static const char *const texts[] = {"limits", "cgroup", "oom_score_adj", "attr/current"};
    static const char *const links[] = {"cwd",    "root",   "ns/mnt", "ns/net",
                                        "ns/pid", "ns/ipc", "ns/uts", "ns/user"};
    uint64_t hash = tg_text_hash(TG_HASH_START, start->stream_kinds, sizeof start->stream_kinds);
    char text[4096];
    for (size_t at = 0; at < TG_COUNT(labels); at++) {
        const char *line = strstr(status, labels[at]);
        hash = line ? tg_text_hash(hash, line, 1 + strcspn(line + 1, "\n")) : hash;
    }
    for (size_t at = 0; at < TG_COUNT(texts); at++)
        if (tg_procfs_read(text, sizeof text, "/proc/self/%s", texts[at]))
            hash = tg_text_hash(hash, text, strlen(text));
    for (size_t at = 0; at < TG_COUNT(links); at++)
        if (TG_FORMAT(text, "/proc/self/%s", links[at]))
            hash = digest_file(hash, text);
    hash = digest_file(hash, start->program);
    int memory_policy = 0;
    uint64_t memory_nodes[16] = {0};
    struct itimerval alarm = {0};
    syscall(SYS_get_mempolicy, &memory_policy, memory_nodes, 8 * sizeof memory_nodes, NULL, 0);
    getitimer(ITIMER_REAL, &alarm);
    int64_t numbers[] = {start->leads_session ? 0 : getsid(0),
                         (int64_t)start->ignored_signals,
                         getpriority(PRIO_PROCESS, 0),
                         sched_getscheduler(0),
                         syscall(SYS_ioprio_get, 1 /* IOPRIO_WHO_PROCESS */, 0),
                         personality(0xFFFFFFFF),
                         memory_policy,
                         alarm.it_value.tv_sec + alarm.it_value.tv_usec};
    return tg_text_hash(tg_text_hash(hash, numbers, sizeof numbers), memory_nodes, sizeof memory_nodes);
}

/* Fills in all but the program, the arguments and the variables. */
static bool describe_inheritance(tg_start *start) {
    char status[16384];
    start->leads_session = getsid(0) == getpid();
    /* A shell with job control expects the leader of a group to stop and go on with it. */
    if ((getpgrp() == getpid() && !start->leads_session) ||
        !tg_procfs_read(status, sizeof status, "/proc/self/status") ||
        !read_link(start->folder, "/proc/self/cwd"))
        return false;
    for (int kind = 0; kind < (int)TG_COUNT(start->limits); kind++)
        syscall(SYS_prlimit64, 0, kind, NULL, start->limits[kind]);
    for (int number = 0; number <= STDERR_FILENO; number++)
        start->stream_kinds[number] = kind_of_stream(number);
    /* Signals 32 and 33 are the C library's own, and its posix_spawn leaves them ignored. */
    start->ignored_signals = tg_procfs_field(status, "SigIgn:", 16) & ~(UINT64_C(3) << 31);
    start->file_mask = (uint32_t)tg_procfs_field(status, "Umask:", 8);
    sched_getaffinity(0, sizeof start->cores, (cpu_set_t *)start->cores);
    prctl(PR_GET_NAME, start->name);
    start->inheritance = digest_inheritance(start, status);
    return true;
}

bool tg_start_describe(tg_start *start) {
    return read_link(start->program, "/proc/self/exe") && describe_inheritance(start) &&
           read_words(start->arguments, sizeof start->arguments, &start->arguments_size,
                      "/proc/self/cmdline") &&
           read_words(start->variables, sizeof start->variables, &start->variables_size,
                      "/proc/self/environ");
}

bool tg_start_orphan(void) {
    pid_t child = fork();
    if (child == 0 && fork() != 0)
        _exit(0);
    if (child > 0)
        waitpid(child, NULL, 0);
    return child == 0;
}

/* What is written to the stream that this opens is lost. */
static void make_stream(int number, uint32_t kind) {
    int ends[2] = {-1, -1};
    if (kind == S_IFIFO)
        (void)!pipe(ends);
    else if (kind == S_IFREG)
        ends[0] = ends[1] = (int)syscall(SYS_memfd_create, "trainguard", 0);
    else
        ends[0] = ends[1] = open("/dev/null", O_RDWR);
    dup2(ends[number != STDIN_FILENO], number);
}

/* The caller never frees the result, since it goes on to run another program. */
static char **list_words(const char *words, size_t size) {
    char **list = calloc(size + 1, sizeof *list);
    for (size_t at = 0, count = 0; list && at < size; at += strlen(words + at) + 1)
        list[count++] = (char *)words + at;
    return list;
}

void tg_start_repeat(const tg_start *start, char *const *variables) {
    if (start->leads_session)
        setsid();
    for (int number = 0; number <= STDERR_FILENO; number++)
        if (kind_of_stream(number) != start->stream_kinds[number])
            make_stream(number, start->stream_kinds[number]);
    for (int number = 1; number <= 64; number++)
        signal(number, start->ignored_signals >> (number - 1) & 1 ? SIG_IGN : SIG_DFL);
    umask(start->file_mask);
    sched_setaffinity(0, sizeof start->cores, (const cpu_set_t *)start->cores);
    char **arguments = list_words(start->arguments, start->arguments_size);
    if (!arguments || !(environ = list_words(start->variables, start->variables_size)) ||
        chdir(start->folder) != 0)
        return;
    for (; *variables; variables++)
        putenv(*variables);
    for (int kind = 0; kind < (int)TG_COUNT(start->limits); kind++)
        syscall(SYS_prlimit64, 0, kind, start->limits[kind], NULL);
    static tg_start own;
    if (TG_FORMAT(own.program, "%s", start->program) && describe_inheritance(&own) &&
        own.inheritance == start->inheritance)
        execv(start->program, arguments);
}

int tg_start_command(char *const *arguments, char *const *variables) {
    for (; *variables; variables++)
        putenv(*variables);
    execvp(arguments[0], arguments);
    int failure = errno;
    fprintf(stderr, "trainguard: cannot run %s: %s\n", arguments[0], strerror(failure));
    return failure == ENOENT ? 127 : 126;
}
