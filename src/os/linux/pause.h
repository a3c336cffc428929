/* Holding another process's thread still for a moment, for the files of this folder alone. It keeps every
 * signal, goes back to what it was doing (being stopped included), and is let go even if we are killed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#if defined(__x86_64__)
enum { TG_REGISTER_STACK = 7, TG_REGISTER_INSTRUCTION = 16, TG_REGISTER_COUNT };
#elif defined(__aarch64__)
enum { TG_REGISTER_STACK = 31, TG_REGISTER_INSTRUCTION = 32, TG_REGISTER_COUNT };
#else
#error "trainguard knows the registers of x86-64 and aarch64 only"
#endif

typedef struct {
    uint64_t value[TG_REGISTER_COUNT]; /* by their DWARF numbers */
    uint64_t hash;                     /* of these and the floating-point ones */
} tg_registers;

/* Calls `look`, on a thread of its own, while `thread` is held. Gives up after half a second on one that
 * stays in the kernel. Meanwhile this process must not wait for `thread`, or for any child at all (-1): it
 * would be told of the pause. */
bool tg_pause_thread(int64_t thread, void (*look)(void *context, const tg_registers *registers),
                     void *context, tg_error *error);
