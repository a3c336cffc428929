#include "os/unwind.h"

#include <string.h>

#include "base/text.h"
#include "os/linux/blocked.h"
#include "os/linux/pause.h"
#include "os/linux/procfs.h"
#include "os/memory.h"

/* A function that calls no other may keep this much below the stack pointer. */
enum { RED_ZONE = 128 };

typedef struct {
    tg_thread_copy *copy;
    uint8_t *stack;
} destination;

static void copy_stack(const destination *to, uint64_t pointer, uint64_t instruction) {
    tg_thread_copy *copy = to->copy;
    copy->instruction = copy->registers[TG_REGISTER_INSTRUCTION] = instruction;
    copy->registers[TG_REGISTER_STACK] = pointer;
    copy->stack_address = pointer - RED_ZONE;
    copy->stack_size =
        (uint32_t)tg_memory_read_some(copy->pid, copy->stack_address, to->stack, TG_UNWIND_STACK_MAX);
}

static void copy_paused(void *context, const tg_registers *registers) {
    const destination *to = context;
    memcpy(to->copy->registers, registers->value, sizeof registers->value);
    copy_stack(to, registers->value[TG_REGISTER_STACK], registers->value[TG_REGISTER_INSTRUCTION]);
}

static void explain_refusal(tg_thread_copy *copy, const tg_error *error) {
    tg_process_activity process;
    char scope[16];
    if (error->kind != TG_ERROR_DENIED)
        TG_FORMAT(copy->note, "%.200s", error->text);
    else if (tg_inspect_process(copy->pid, &process) && process.traced)
        TG_FORMAT(copy->note, "a debugger is attached");
    else if (tg_procfs_read(scope, sizeof scope, "/proc/sys/kernel/yama/ptrace_scope") && scope[0] != '0')
        TG_FORMAT(copy->note, "not allowed to attach: kernel.yama.ptrace_scope is %c", scope[0]);
    else
        TG_FORMAT(copy->note, "not allowed to attach: the process is another user's or has forbidden it, or "
                              "a container's rules refuse ptrace");
}

bool tg_unwind_copy(int64_t pid, int64_t thread, tg_thread_copy *copy, uint8_t *stack) {
    tg_thread_activity activity;
    if (!tg_inspect_thread(pid, thread, &activity))
        return false;
    *copy = (tg_thread_copy){.pid = pid, .thread = thread, .wait = activity.wait};
    destination to = {copy, stack};
    tg_blocked_call call;
    tg_error error;
    bool blocked = tg_blocked_read(pid, thread, &call);
    if (blocked && activity.wait == TG_WAIT_DISK)
        TG_FORMAT(copy->note, "it is held in the kernel");
    else if (blocked && tg_blocked_is_fragile(&call))
        TG_FORMAT(copy->note, "a pause would cut its system call short");
    else if (tg_pause_thread(thread, copy_paused, &to, &error))
        copy->paused = true;
    else
        explain_refusal(copy, &error);
    if (blocked && !copy->paused)
        copy_stack(&to, call.stack, call.instruction);
    return true;
}
