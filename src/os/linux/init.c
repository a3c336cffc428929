/* As a container's first process we would inherit every orphan, and the kernel would drop each signal that
 * has no handler yet. So that process only reaps and relays, and the program runs as its child, where it can
 * wait for its own children undisturbed. */
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/linux/keeper.h"

/* The terminal sends its keys to the whole group, but a hang-up only to the session's leader. */
static bool has_it_already(const siginfo_t *signal) {
    return signal->si_code == SI_KERNEL && signal->si_signo != SIGHUP;
}

void tg_init_start(void) {
    sigset_t all, first_mask;
    struct sigaction first_child;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &first_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &first_child);
    pid_t program = fork();
    if (program <= 0) {
        sigaction(SIGCHLD, &first_child, NULL);
        sigprocmask(SIG_SETMASK, &first_mask, NULL);
        return;
    }
    prctl(PR_SET_NAME, "tg-init");
    for (siginfo_t signal;;) {
        if (sigwaitinfo(&all, &signal) > 0 && signal.si_signo != SIGCHLD && !has_it_already(&signal))
            kill(program, signal.si_signo);
        int status;
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (ended == program)
                _exit((int)tg_exit_from_status(status).code);
    }
}
