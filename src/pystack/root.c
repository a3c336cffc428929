#include "pystack/stack.h"

#include <stdlib.h>
#include <string.h>

#include "os/memory.h"
#include "os/process.h"

/* Calls a function of Python's that takes nothing and returns a pointer. */
static void *call(const char *name) {
    void *symbol = tg_memory_find_symbol(name), *(*function)(void);
    memcpy(&function, &symbol, sizeof function);
    return symbol ? function() : NULL;
}

/* From "3.12.0rc1 (main, ...". Only 3.11 and later export it as a number. */
static uint32_t parse_version(char *at) {
    uint32_t version = 0;
    for (int part = 0; part < 3; part++) {
        version = version << 8 | (uint8_t)strtoul(at, &at, 10);
        at += *at == '.';
    }
    uint32_t level = *at == 'a' ? 0xa : *at == 'b' ? 0xb : *at == 'r' ? 0xc : 0xf;
    at += strspn(at, "abrc");
    return version << 8 | level << 4 | (level == 0xf ? 0 : (uint32_t)strtoul(at, NULL, 10) & 0xf);
}

static bool look_for_caller(void *found, const tg_python_frame *frame) {
    *(bool *)found = frame->function[0] && (!frame->thread || frame->thread == tg_process_thread_id());
    return !*(bool *)found;
}

bool tg_python_find_root(tg_python_root *root) {
    *root = (tg_python_root){0};
    char *version = call("Py_GetVersion");
    if (!version || sizeof(void *) != 8)
        return false;
    tg_python_root candidate = {
        .version = parse_version(version),
        .flags = tg_memory_thread_id_offset(),
        .runtime = (uintptr_t)tg_memory_find_symbol("_PyRuntime"),
        .interpreter = (uintptr_t)call("PyInterpreterState_Main"),
    };
    /* A build option can move fields, so trust the layout only if it leads to the frame that called us. */
    bool found = false;
    tg_python_walk(tg_process_id(), &candidate, look_for_caller, &found);
    if (found)
        *root = candidate;
    return found;
}
