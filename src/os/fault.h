/* In the job: noticing a native fault on its way to ending the process, without changing where it leads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A native fault, recorded by the handler inside the job. */
typedef struct {
    int64_t pid; /* 0 when none was recorded */
    int64_t thread;
    int64_t code;     /* the exit code that it leads to */
    uint64_t address; /* that was touched */
    uint64_t offset;  /* of the faulting instruction in its module */
    uint64_t context; /* where the process keeps its registers while it waits for a dump, or 0 */
    int32_t core;     /* -1 when unknown */
    int32_t sent;     /* another process sent the signal, so address and offset mean nothing */
    char module[256];
} tg_fault;

/* Runs on the faulting thread, in a signal handler: no allocation, no locks, and as little as 4 KB of stack
 * beyond what tg_python_walk needs. It runs once, for the first fault, however many handlers that passes
 * through. If a displaced handler survives a fault it can run again, so believe a record only when the
 * process ended with its `code`. For an abort, `module` is the one that called it, where that is certain. */
typedef void tg_fault_callback(const tg_fault *fault);

/* Puts our handlers first; those that they displace still run. Call it again after a library has replaced
 * them. Starts no thread. A stack overflow is noticed only on threads that have called this. */
void tg_fault_watch(tg_fault_callback *callback);

/* In the job, once its work is done: lets tg_fault_force_exit end this process. */
void tg_fault_allow_exit(void);
/* In the supervisor: asks a process that hangs on its way out to exit with `code` at once, flushing nothing.
 * False, with nothing done, unless it has allowed that. One that is stopped, stuck in the kernel or blocking
 * every signal does not comply, so keep a deadline. */
bool tg_fault_force_exit(int64_t pid, int code);
