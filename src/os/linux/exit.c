#include <sys/wait.h>

#include "base/text.h"
#include "os/linux/keeper.h"

static const struct {
    int number;
    tg_exit_kind kind;
    const char *words;
} endings[] = {
    {SIGSEGV, TG_EXIT_FAULT, "SIGSEGV (segmentation fault)"},
    {SIGBUS, TG_EXIT_FAULT, "SIGBUS (bus error)"},
    {SIGILL, TG_EXIT_FAULT, "SIGILL (illegal instruction)"},
    {SIGFPE, TG_EXIT_FAULT, "SIGFPE (arithmetic fault)"},
    {SIGABRT, TG_EXIT_FAULT, "SIGABRT (aborted)"},
    {SIGTRAP, TG_EXIT_FAULT, "SIGTRAP (trap)"},
    {SIGSYS, TG_EXIT_FAULT, "SIGSYS (forbidden system call)"},
    {SIGXFSZ, TG_EXIT_FAULT, "SIGXFSZ (file size limit)"},
    {SIGKILL, TG_EXIT_KILLED, "SIGKILL (killed)"},
    {SIGINT, TG_EXIT_STOPPED, "SIGINT (Ctrl-C)"},
    {SIGTERM, TG_EXIT_STOPPED, "SIGTERM"},
    {SIGHUP, TG_EXIT_STOPPED, "SIGHUP (the terminal closed)"},
    {SIGQUIT, TG_EXIT_STOPPED, "SIGQUIT"},
    {SIGPIPE, TG_EXIT_STOPPED, "SIGPIPE (nobody reads its output)"},
    {SIGUSR1, TG_EXIT_STOPPED, "SIGUSR1"},
    {SIGUSR2, TG_EXIT_STOPPED, "SIGUSR2"},
    {SIGXCPU, TG_EXIT_STOPPED, "SIGXCPU (CPU time limit)"},
};

tg_exit tg_exit_from_status(int status) {
    bool signalled = WIFSIGNALED(status);
    tg_exit exit = {.kind = signalled ? TG_EXIT_KILLED : TG_EXIT_CODE,
                    .code = signalled ? 128 + WTERMSIG(status) : WEXITSTATUS(status)};
    TG_FORMAT(exit.words, signalled ? "signal %d" : "exit code %d", (int)exit.code - (signalled ? 128 : 0));
    /* A shell script passes its command's signal on as 128 + its number. */
    for (size_t i = 0; i < TG_COUNT(endings); i++) {
        if (exit.code != 128 + endings[i].number)
            continue;
        exit.kind = endings[i].kind;
        exit.is_by_code = !signalled;
        if (signalled)
            TG_FORMAT(exit.words, "%s", endings[i].words);
        else
            TG_FORMAT(exit.words, "exit code %d, a shell's word for %s", (int)exit.code, endings[i].words);
    }
    return exit;
}
