/* The tree is a job object that allows no breaking away. Only we have a handle to it, and the system ends
 * all that is in it when that closes. So there is no keeper, and no need to pass the lock on. */
#include "os/tree.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "os/clock.h"
#include "os/error.h"
#include "os/process.h"
#include "os/windows/command.h"
#include "os/windows/exit.h"
#include "os/windows/handle.h"

enum { MOST_LISTED = 1024 };

const int tg_tree_avoidable_cpus = 64; /* one processor group */

struct tg_tree {
    HANDLE job, first, thread;
    atomic_bool is_released;
    tg_tree_callback *callback;
    void *context;
};

static bool is_empty(const tg_tree *tree) {
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION counts;
    return !QueryInformationJobObject(tree->job, JobObjectBasicAccountingInformation, &counts, sizeof counts,
                                      NULL) ||
           counts.ActiveProcesses == 0;
}

static DWORD WINAPI wait_for_tree(void *context) {
    tg_tree *tree = context;
    /* The machine stays awake, though its screen need not, until this thread ends. */
    SetThreadExecutionState(ES_CONTINUOUS | ES_SYSTEM_REQUIRED);
    DWORD status = TG_WINDOWS_KILLED;
    WaitForSingleObject(tree->first, INFINITE);
    GetExitCodeProcess(tree->first, &status);
    /* The console tells its newest process of Ctrl-C first, and nothing shows that ours is on its way. */
    if (GetConsoleCP())
        tg_clock_sleep(0.02);
    tg_exit exit = tg_exit_from_status(status);
    tree->callback(tree->context, &exit);
    /* A completion port would tell us, but Windows does not promise to deliver its messages. */
    while (!tree->is_released && !is_empty(tree))
        tg_clock_sleep(0.01);
    tree->callback(tree->context, NULL);
    return 0;
}

/* 0 for no limit. */
static DWORD_PTR allowed_cores(const tg_tree_request *request) {
    DWORD_PTR cores, all;
    if (!request->avoided_count || !GetProcessAffinityMask(GetCurrentProcess(), &cores, &all))
        return 0;
    for (int i = 0; i < request->avoided_count; i++)
        if ((unsigned)request->avoided_cores[i] < 8 * sizeof cores)
            cores &= ~((DWORD_PTR)1 << request->avoided_cores[i]);
    return cores;
}

static bool make_job(tg_tree *tree, DWORD_PTR cores) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {
        .BasicLimitInformation = {.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE |
                                                JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION | /* no dialog */
                                                (cores ? JOB_OBJECT_LIMIT_AFFINITY : 0),
                                  .Affinity = cores}};
    return (tree->job = CreateJobObjectW(NULL, NULL)) &&
           SetInformationJobObject(tree->job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
}

/* The process is born in the job object, so that not even our death at this moment leaves it outside. It
 * inherits its three streams and nothing else. */
static bool start_suspended(tg_tree *tree, const tg_windows_command *command, const tg_tree_request *request,
                            PROCESS_INFORMATION *started) {
    static const DWORD_PTR job_list = 0x0002000D; /* PROC_THREAD_ATTRIBUTE_JOB_LIST, which mingw-w64 lacks */
    const tg_file originals[] = {tg_file_standard(TG_STANDARD_INPUT), request->output, request->errors};
    HANDLE streams[TG_COUNT(originals)] = {0}, self = GetCurrentProcess();
    bool ok = true;
    for (size_t i = 0; ok && i < TG_COUNT(streams); i++)
        ok = DuplicateHandle(self, (HANDLE)originals[i], self, &streams[i], 0, TRUE, DUPLICATE_SAME_ACCESS);

    void *room[64];
    SIZE_T size = sizeof room;
    STARTUPINFOEXW startup = {.StartupInfo = {.cb = sizeof startup,
                                              .dwFlags = STARTF_USESTDHANDLES,
                                              .hStdInput = streams[0],
                                              .hStdOutput = streams[1],
                                              .hStdError = streams[2]},
                              .lpAttributeList = (LPPROC_THREAD_ATTRIBUTE_LIST)room};
    DWORD flags = CREATE_SUSPENDED | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT;
    if ((ok = ok && InitializeProcThreadAttributeList(startup.lpAttributeList, 2, 0, &size))) {
        ok = UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, streams,
                                       sizeof streams, NULL, NULL) &&
             UpdateProcThreadAttribute(startup.lpAttributeList, 0, job_list, &tree->job, sizeof tree->job,
                                       NULL, NULL) &&
             CreateProcessW(command->program, command->line, NULL, NULL, TRUE, flags, command->environment,
                            NULL, &startup.StartupInfo, started);
        DeleteProcThreadAttributeList(startup.lpAttributeList);
    }
    for (size_t i = 0; i < TG_COUNT(streams); i++)
        tg_handle_close(streams[i]);
    return ok;
}

tg_tree *tg_tree_start(const tg_tree_request *request, tg_tree_callback *callback, void *context,
                       int *shell_code, tg_error *error) {
    tg_windows_command command = {0};
    PROCESS_INFORMATION started = {0};
    tg_error failure;
    DWORD_PTR cores = allowed_cores(request);
    tg_tree *tree = calloc(1, sizeof *tree);
    if (!tree || !make_job(tree, cores)) {
        tg_os_fail(error, "cannot make a job object");
    } else if (!tg_windows_command_make(&command, request->arguments, request->variables, &failure)) {
        *shell_code = failure.kind == TG_ERROR_NOT_FOUND ? 127 : 126;
        tg_fail(error, failure.kind, "%s", failure.text);
    } else if (!start_suspended(tree, &command, request, &started)) {
        *shell_code = 126;
        tg_os_fail(error, "cannot run %s", request->arguments[0]);
    } else {
        tree->first = started.hProcess;
        tree->callback = callback;
        tree->context = context;
        if (cores) /* Wine ignores the job object's */
            SetProcessAffinityMask(tree->first, cores);
        if ((tree->thread = CreateThread(NULL, 0, wait_for_tree, tree, 0, NULL)))
            ResumeThread(started.hThread);
        else
            tg_os_fail(error, "cannot start a thread");
    }
    tg_handle_close(started.hThread);
    tg_windows_command_free(&command);
    if (tree && !tree->thread) {
        tg_tree_free(tree);
        return NULL;
    }
    return tree;
}

/* The console has told the whole tree of all that it tells us. Windows has no other way to ask a process, and
 * a Ctrl-C of our making would reach strangers on the console too. So a request to stop ends a job that is
 * still running, as SIGTERM does one that has no handler. */
void tg_tree_signal(tg_tree *tree, tg_signal signal, bool shared) {
    if (signal == TG_SIGNAL_TERMINATE && !shared && WaitForSingleObject(tree->first, 0) == WAIT_TIMEOUT)
        TerminateJobObject(tree->job, STATUS_CONTROL_C_EXIT);
}

bool tg_tree_catches(const tg_tree *tree, tg_signal signal) {
    (void)tree, (void)signal;
    return false;
}

/* Nothing here shows which processes were meant to stay, so all do, as after a command in a console. */
void tg_tree_release_detached(tg_tree *tree) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {0};
    tree->is_released =
        SetInformationJobObject(tree->job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
}

int64_t tg_tree_first_pid(const tg_tree *tree) {
    return GetProcessId(tree->first);
}

void tg_tree_kill(tg_tree *tree) {
    if (!tree->is_released)
        TerminateJobObject(tree->job, TG_WINDOWS_KILLED);
}

/* Launchers nest job objects, which are listed one by one, so parents come first only after sorting. */
int tg_tree_list(const tg_tree *tree, int64_t *pids, int capacity) {
    struct { /* JOBOBJECT_BASIC_PROCESS_ID_LIST */
        DWORD assigned, listed;
        ULONG_PTR pids[MOST_LISTED];
    } list = {0};
    if (!tree->is_released)
        QueryInformationJobObject(tree->job, JobObjectBasicProcessIdList, &list, sizeof list, NULL);
    tg_process sorted[MOST_LISTED], process;
    int count = 0;
    for (DWORD i = 0; i < list.listed; i++) {
        if (!tg_process_identify((int64_t)list.pids[i], &process))
            continue;
        int at = count++;
        for (; at > 0 && sorted[at - 1].start > process.start; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = process;
    }
    count = min(count, capacity);
    for (int i = 0; i < count; i++)
        pids[i] = sorted[i].pid;
    return count;
}

void tg_tree_free(tg_tree *tree) {
    if (tree->thread)
        WaitForSingleObject(tree->thread, INFINITE);
    tg_handle_close(tree->thread);
    tg_handle_close(tree->first);
    tg_handle_close(tree->job);
    free(tree);
}
