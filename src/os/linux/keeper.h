/* The two tiny processes beside the supervisor. Each is this program started again under another name and
 * without the job's command line, so that `pkill trainguard` and `pkill -f train.py` miss them. */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <sys/types.h>

#include "os/ending.h"
#include "os/signals.h"

#define TG_KEEPER_NAME "tg-keeper"
#define TG_WITNESS_NAME "tg-witness"

/* The inodes of the standard output and error that the job was given. */
typedef struct {
    uint64_t output, errors;
} tg_job_streams;

/* Each talks to the supervisor over its standard input, a socket. The keeper sends the job's wait status as
 * an int, and exits once its tree is empty. The end of its input tells it to kill the tree, and a
 * tg_job_streams to let the detached processes go. */
_Noreturn void tg_keeper_main(pid_t job);

/* For process 1, which stays behind to reap and to relay signals. Returns in its child. */
void tg_init_start(void);

/* Every living descendant of `root`, parents first, but for PyTorch's sweeper of /dev/shm, which ends by
 * itself. With `attached_to`, it leaves out the detached ones and theirs. `parents` may be NULL. */
int tg_keeper_descendants(pid_t root, const tg_job_streams *attached_to, int64_t *pids, int64_t *parents,
                          int capacity);

int tg_signal_number(tg_signal signal);
/* In the job, before exec: back to the mask and the dispositions that we were started with. */
void tg_signals_restore(void);
tg_exit tg_exit_from_status(int status);
