/* Native stacks of other processes, in two steps: a brief copy, which needs leave to attach, and the slow
 * unwinding of that copy, which needs only the process's files. */
#pragma once

#include <stddef.h>

#include "os/inspect.h"

enum { TG_UNWIND_STACK_MAX = 512 * 1024 };

/* Plain data, so that it can be handed to another process of this program. */
typedef struct {
    int64_t pid, thread;
    tg_wait wait;
    bool paused;          /* else at most `instruction` and `stack_address` are known */
    char note[256];       /* why it was not paused */
    uint64_t instruction; /* 0 when nothing could be read */
    uint64_t stack_address;
    uint32_t stack_size;
    uint64_t registers[160]; /* in the system's own form, with room for a Windows CONTEXT */
} tg_thread_copy;

typedef struct {
    uint64_t address;
    const char *module; /* its path, or empty; the unwinder owns it */
    uint64_t offset;
} tg_native_frame;

typedef struct tg_unwinder tg_unwinder;

/* `stack` holds TG_UNWIND_STACK_MAX bytes. False when the thread has ended. A thread that a pause could
 * disturb is copied without one. The caller is bound as for tg_inspect_registers. */
bool tg_unwind_copy(int64_t pid, int64_t thread, tg_thread_copy *copy, uint8_t *stack);

/* Fails, saying what to install, when the system has no unwinder. Never uses the network. */
tg_unwinder *tg_unwind_open(int64_t pid, tg_error *error);
/* Fills `frames`, innermost first, and returns how many. */
size_t tg_unwind_frames(tg_unwinder *unwinder, const tg_thread_copy *copy, const uint8_t *stack,
                        tg_native_frame *frames, size_t capacity);
/* The function's name, not cleaned; empty when the module does not say. Slow in a large module. */
void tg_unwind_name(tg_unwinder *unwinder, uint64_t address, char *name, size_t size);
/* Accepts NULL. */
void tg_unwind_close(tg_unwinder *unwinder);
