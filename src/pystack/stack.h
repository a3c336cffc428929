/* Python stacks, read straight from an interpreter's memory. That needs neither the GIL nor any help from
 * the process, so it works on one that is deadlocked, stopped or dying, and cannot disturb a healthy one.
 * Nothing here allocates or locks: the fault handler reads its own process the same way. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Where to start reading. A process finds its own and publishes it in its slot. All zero when it has none. */
typedef struct {
    uint32_t version; /* PY_VERSION_HEX */
    uint32_t flags;   /* the reader's own */
    uint64_t runtime, interpreter;
} tg_python_root;

typedef struct {
    int64_t thread; /* the system's number for it where Python knows that, else 0 */
    bool is_main;
    int depth; /* 0 for a thread's innermost frame */
    int line;
    char file[256]; /* the end of it, when it is longer; UTF-8, not cleaned */
    char function[96];
} tg_python_frame;

/* In the job, called from Python code, with or without the GIL. False for an interpreter whose layout we do
 * not know: any but 64-bit CPython 3.9 to 3.14 with a GIL. */
bool tg_python_find_root(tg_python_root *root);
/* Visits the frames of every thread, innermost first, until `visit` returns false. A running process can
 * change under the reader: a stack may then end early, but reading is always bounded and safe.
 * The main thread comes last, and a thread has at most 1,024 frames. `line` is 0 where Python has none.
 * False when the interpreter cannot be read at all. */
bool tg_python_walk(int64_t pid, const tg_python_root *root,
                    bool (*visit)(void *context, const tg_python_frame *frame), void *context);
