/* The job stays in our process group, so the terminal and the shell treat it as they would without us. A
 * signal may therefore have reached it already (Ctrl-C, `kill %1`, systemd, Slurm), or only us (`kill PID`),
 * and the kernel does not say which. A second copy could break into the handler that is saving. So a witness
 * sits in the group and does nothing else: if it got the signal too, so did the job. */
#include "os/signals.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "os/error.h"
#include "os/linux/keeper.h"
#include "os/startup.h"

static const struct {
    int number;
    const char *name;
} signals[TG_SIGNAL_COUNT] = {
    [TG_SIGNAL_INTERRUPT] = {SIGINT, "Ctrl-C"},  [TG_SIGNAL_TERMINATE] = {SIGTERM, "SIGTERM"},
    [TG_SIGNAL_HANGUP] = {SIGHUP, "SIGHUP"},     [TG_SIGNAL_QUIT] = {SIGQUIT, "SIGQUIT"},
    [TG_SIGNAL_USER1] = {SIGUSR1, "SIGUSR1"},    [TG_SIGNAL_USER2] = {SIGUSR2, "SIGUSR2"},
    [TG_SIGNAL_RESIZE] = {SIGWINCH, "SIGWINCH"},
};

static struct {
    tg_signal_callback *callback;
    void *context;
    sigset_t watched, first_mask;
    struct sigaction first_child;
    int arrivals, witness;
} state;

int tg_signal_number(tg_signal signal) {
    return signals[signal].number;
}

const char *tg_signal_name(tg_signal signal) {
    return signals[signal].name;
}

int tg_signal_exit_code(tg_signal signal) {
    return 128 + signals[signal].number;
}

void tg_signals_restore(void) {
    sigaction(SIGCHLD, &state.first_child, NULL);
    sigprocmask(SIG_SETMASK, &state.first_mask, NULL);
}

static bool start_witness(tg_error *error) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0)
        return tg_os_fail(error, "cannot make a socket pair");
    pid_t pid = fork();
    if (pid == 0) {
        dup2(pair[1], STDIN_FILENO);
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        execl(tg_startup_program(), TG_WITNESS_NAME, (char *)NULL);
        _exit(1);
    }
    bool ok = pid > 0 || tg_os_fail(error, "cannot start a process");
    close(pair[1]);
    state.witness = pair[0];
    setsockopt(state.witness, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 2},
               sizeof(struct timeval));
    return ok;
}

static bool witness_saw(char number) {
    char seen = 0;
    return send(state.witness, &number, 1, MSG_NOSIGNAL) == 1 &&
           TEMP_FAILURE_RETRY(recv(state.witness, &seen, 1, 0)) == 1 && seen;
}

void tg_signals_drain(void) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    for (struct signalfd_siginfo arrived; read(state.arrivals, &arrived, sizeof arrived) > 0;) {
        int number = (int)arrived.ssi_signo;
        for (tg_signal signal = 0; signal < TG_SIGNAL_COUNT; signal++)
            if (signals[signal].number == number)
                state.callback(state.context, signal, number != SIGWINCH && witness_saw((char)number));
    }
    pthread_mutex_unlock(&mutex);
}

static void *wait_for_signals(void *unused) {
    while (poll(&(struct pollfd){.fd = state.arrivals, .events = POLLIN}, 1, -1) >= 0 || errno == EINTR)
        tg_signals_drain();
    return unused;
}

bool tg_signals_watch(tg_signal_callback *callback, void *context, tg_error *error) {
    state.callback = callback;
    state.context = context;
    sigemptyset(&state.watched);
    for (tg_signal signal = 0; signal < TG_SIGNAL_COUNT; signal++) {
        struct sigaction action;
        if (sigaction(signals[signal].number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&state.watched, signals[signal].number);
    }
    /* With these two blocked, a closed pipe and a size limit are errors that we can survive. */
    sigset_t blocked = state.watched;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, &state.first_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &state.first_child);
    if ((state.arrivals = signalfd(-1, &state.watched, SFD_NONBLOCK | SFD_CLOEXEC)) < 0)
        return tg_os_fail(error, "cannot watch for signals");
    if (!start_witness(error))
        return false;
    pthread_t thread;
    errno = pthread_create(&thread, NULL, wait_for_signals, NULL);
    return errno == 0 || tg_os_fail(error, "cannot start a thread");
}
