/* Where a fatal signal came from, for fault.c alone. Safe in a signal handler. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

typedef struct {
    uint64_t instruction, address; /* 0 when unknown */
    bool sent;                     /* by another process */
} tg_fault_origin;

tg_fault_origin tg_fault_origin_find(const siginfo_t *info, const ucontext_t *context);
