/* Copies of a process's threads, from a capture file or taken now. For stacks.c alone. */
#pragma once

#include "os/unwind.h"

/* Takes one thread's copy. `copy` and `stack` are valid during the visit. */
typedef bool tg_copy_visitor(void *context, const tg_thread_copy *copy, const uint8_t *stack);

/* Visits those of `pid` that are in the file `capture`; if there are none, copies each thread now. */
void tg_stack_capture_visit(const char *capture, int64_t pid, tg_copy_visitor *visit, void *context);
