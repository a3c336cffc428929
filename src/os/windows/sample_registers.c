#include "os/inspect.h"

#include "base/text.h"
#include "os/gpu_code.h"
#include "os/windows/blocked.h"

enum { TRAIL = 64, POINTED_AT = 256 };

typedef struct {
    HANDLE process;
    bool found;
    uint64_t state;
    uint64_t trail[TRAIL]; /* the instruction, then words among which are the latest return addresses */
} sight;

static void look(void *context, const CONTEXT *at) {
    sight *seen = context;
    if (!(seen->found = tg_blocked_is_running(seen->process, at)))
        return;
    const uint64_t values[] = {at->Rax, at->Rbx, at->Rcx, at->Rdx, at->Rsi, at->Rdi, at->Rbp, at->Rsp,
                               at->R8,  at->R9,  at->R10, at->R11, at->R12, at->R13, at->R14, at->R15};
    seen->state = tg_text_hash(TG_HASH_START, values, sizeof values);
    seen->state = tg_text_hash(seen->state, at->FltSave.XmmRegisters, sizeof at->FltSave.XmmRegisters);
    /* An interpreter keeps its counters in objects, so its registers alone repeat even while it works. */
    for (size_t i = 0; i < TG_COUNT(values); i++) {
        uint8_t pointed_at[POINTED_AT];
        size_t size =
            values[i] >> 16 ? tg_remote_read(seen->process, values[i], pointed_at, sizeof pointed_at) : 0;
        seen->state = tg_text_hash(seen->state, pointed_at, size);
    }
    seen->trail[0] = at->Rip;
    tg_remote_read(seen->process, at->Rsp, seen->trail + 1, sizeof seen->trail - sizeof *seen->trail);
}

static bool try_thread(void *context, HANDLE thread) {
    sight *seen = context;
    if (tg_remote_pause(thread, look, seen) != 0)
        seen->found = false;
    return !seen->found;
}

/* The nearest code outside the system's DLLs is taken for their caller, as on Linux. */
static bool is_in_gpu_driver(const sight *seen) {
    char name[64];
    for (size_t i = 0; i < TRAIL; i++)
        if (tg_remote_code_name(seen->process, seen->trail[i], name, sizeof name) &&
            tg_gpu_code_kind(name) != TG_CODE_SYSTEM)
            return tg_gpu_code_kind(name) == TG_CODE_GPU_DRIVER;
    return false;
}

bool tg_inspect_registers(int64_t pid, int64_t thread, tg_register_sample *sample) {
    sight seen = {.process = tg_remote_open(pid, 0)};
    if (!seen.process)
        return false;
    HANDLE preferred = tg_remote_open_thread(seen.process, thread);
    if (!preferred || try_thread(&seen, preferred))
        tg_remote_threads(seen.process, try_thread, &seen);
    if (seen.found)
        *sample = (tg_register_sample){.state = seen.state, .in_gpu_driver = is_in_gpu_driver(&seen)};
    if (preferred)
        CloseHandle(preferred);
    CloseHandle(seen.process);
    return seen.found;
}
