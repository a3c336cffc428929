/* Windows does not say what a thread waits for, or for how long: time.sleep(600) and a deadlock are the same
 * system call. So in the job, the interpreter's own waits leave a mark on their thread's stack while they
 * last, and whoever inspects the thread looks for it there. */
#pragma once

#include <stdint.h>

/* Past this many bytes above a waiting thread's stack pointer, there is no mark. */
enum { TG_WAIT_MARK_REACH = 2048 };
#define TG_WAIT_MARK_SEAL UINT64_C(0x7467776169746d31)

typedef struct {
    uint64_t seal;         /* TG_WAIT_MARK_SEAL ^ its own address, so that no copy passes for it */
    uint64_t handles;      /* the address of those that are waited for */
    uint32_t count;        /* 0 for a sleep */
    uint32_t milliseconds; /* or INFINITE */
} tg_wait_mark;

/* Does nothing in a process without Python, or the second time. */
void tg_wait_mark_install(void);
