#include "os/startup.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "os/linux/keeper.h"

const char tg_startup_library_name[] = "libtrainguard.so";
const char tg_startup_path_separator[] = ":";

/* libuv's destructor closes its signal lock, and a thread that is still waiting for a helper then aborts. */
static void exit_without_destructors(int code, void *unused) {
    (void)unused;
    fflush(NULL);
    _exit(code);
}

/* Answers whether it has had the signal that it is asked about (os/linux/signals.c). */
_Noreturn static void witness_main(void) {
    prctl(PR_SET_NAME, TG_WITNESS_NAME);
    for (char number; read(STDIN_FILENO, &number, 1) == 1;) {
        sigset_t asked;
        sigemptyset(&asked);
        sigaddset(&asked, number);
        /* systemd and Slurm signal one process after another, so ours may be a moment behind. */
        char seen = (char)(sigtimedwait(&asked, NULL, &(struct timespec){.tv_nsec = 100000000}) == number);
        send(STDIN_FILENO, &seen, 1, MSG_NOSIGNAL);
    }
    _exit(0);
}

char **tg_startup(int *count, char **arguments) {
    if (*count == 2 && strcmp(arguments[0], TG_KEEPER_NAME) == 0)
        tg_keeper_main((pid_t)strtol(arguments[1], NULL, 10));
    if (*count == 1 && strcmp(arguments[0], TG_WITNESS_NAME) == 0)
        witness_main();
    if (getpid() == 1)
        tg_init_start();
    /* After `>&-`, the next file that we opened would be taken for the standard output. */
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
    on_exit(exit_without_destructors, NULL);
    return arguments;
}

const char *tg_startup_program(void) {
    return "/proc/self/exe";
}

void tg_startup_become_helper(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "tg-helper");
}
