/* A timer sends the signal again and again until the answer is no, so this needs no thread, and works
 * whatever the job is stuck in. */
#include "os/deferred_signals.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/compiler.h"

static const int numbers[] = {SIGTERM, SIGHUP, SIGUSR1, SIGUSR2};

static struct {
    tg_deferral_question *question;
    pid_t pid;
    void (*of_pytorch)(int number, siginfo_t *info, void *context);
    atomic_int waiting; /* the signal */
    int32_t *mark;
    pid_t marked_pid;
} state;

static void die_of(int number) {
    if (state.marked_pid == getpid())
        *state.mark = 1;
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    kill(getpid(), number);
}

/* By system calls, since the C library's timer_create may allocate. */
static bool repeat(int number) {
    static const struct timespec period = {.tv_nsec = 20000000};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    int timer;
    return syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0 &&
           syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){period, period}, NULL) == 0;
}

static void on_signal(int number, siginfo_t *info, void *context) {
    int saved = errno, none = 0;
    if (number == SIGTERM && state.of_pytorch && info->si_code == SI_USER && info->si_pid == getppid())
        state.of_pytorch(number, info, context);
    else if (getpid() != state.pid)
        die_of(number);
    else if (atomic_compare_exchange_strong(&state.waiting, &none, number)
                 ? !state.question(true) || !repeat(number)
                 : !state.question(false))
        die_of(state.waiting);
    errno = saved;
}

static void handle(int number) {
    sigaction(number, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART},
              NULL);
}

void tg_deferral_start(tg_deferral_question *question, bool in_loader_worker) {
    if (state.pid != getpid())
        state.waiting = 0;
    state.question = question;
    state.pid = getpid();
    for (size_t at = 0; at < TG_COUNT(numbers); at++) {
        struct sigaction old;
        if (sigaction(numbers[at], NULL, &old) != 0 || old.sa_sigaction == on_signal)
            continue;
        bool of_pytorch = in_loader_worker && numbers[at] == SIGTERM && old.sa_flags & SA_SIGINFO;
        if (of_pytorch)
            state.of_pytorch = old.sa_sigaction;
        if (of_pytorch || old.sa_handler == SIG_DFL)
            handle(numbers[at]);
    }
}

void tg_deferral_end(void) {
    if (state.waiting && state.pid == getpid())
        die_of(state.waiting);
}

void tg_deferral_mark_death(int32_t *mark) {
    static const int stops[] = {SIGTERM, SIGHUP};
    state.mark = mark;
    state.marked_pid = getpid();
    struct sigaction old;
    for (size_t at = 0; at < TG_COUNT(stops); at++)
        if (sigaction(stops[at], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            handle(stops[at]);
}
