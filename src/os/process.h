/* This process, and the identity of others. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Process numbers are used again, so a process is its number and its start time. */
typedef struct {
    int64_t pid;
    uint64_t start;
} tg_process;

int64_t tg_process_id(void);
int64_t tg_process_thread_id(void);
/* False when no process of that number is running. */
bool tg_process_identify(int64_t pid, tg_process *process);
bool tg_process_is_alive(tg_process process);
/* Returns 0 when the process has gone. */
int64_t tg_process_parent(int64_t pid);
/* Returns a number that is the same in every process of this machine, and seldom the same on two machines. */
uint32_t tg_process_machine_id(void);
