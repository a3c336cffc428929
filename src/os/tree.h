/* An attempt's process tree: the job and all that it starts. No process can leave it unless we let it, and it
 * ends when the supervisor does, however that dies. The job keeps our standard input and our terminal. */
#pragma once

#include "os/ending.h"
#include "os/file.h"
#include "os/signals.h"

typedef struct tg_tree tg_tree;

typedef struct {
    char *const *arguments; /* the first is looked up on PATH; NULL after the last */
    char *const *variables; /* "NAME=value", added to our own; NULL after the last */
    tg_file output, errors;
    tg_file lock; /* held, if the system needs that, until the last process has ended */
    const int
        *avoided_cores; /* logical processors to keep off, unless that leaves none; on Windows, below 64 */
    int avoided_count;
} tg_tree_request;

/* Cores can be avoided only where every CPU's number is below this. */
extern const int tg_tree_avoidable_cpus;

/* Runs on a thread of its own: once with the first process's exit, then with NULL when none is left. */
typedef void tg_tree_callback(void *context, const tg_exit *first);

/* When the command itself is at fault, `*shell_code` becomes 126 or 127; else it is left alone. */
tg_tree *tg_tree_start(const tg_tree_request *request, tg_tree_callback *callback, void *context,
                       int *shell_code, tg_error *error);
/* Passes a signal to the first process, unless `shared` shows that it has it already. Once that has ended,
 * passes it to the processes that it left behind. */
void tg_tree_signal(tg_tree *tree, tg_signal signal, bool shared);
/* Whether any of its processes has a handler for the signal. */
bool tg_tree_catches(const tg_tree *tree, tg_signal signal);
/* From now on, the processes that the job has detached are no part of the tree, and live on after it. */
void tg_tree_release_detached(tg_tree *tree);
int64_t tg_tree_first_pid(const tg_tree *tree);
/* Starts to end every process at once. */
void tg_tree_kill(tg_tree *tree);
/* Fills in the living processes, parents first, and returns how many. It leaves out the helpers of
 * os/handover.h, and a standby that has not taken over. Any thread may call it. */
int tg_tree_list(const tg_tree *tree, int64_t *pids, int capacity);
/* Only after the callback's last call. */
void tg_tree_free(tg_tree *tree);
