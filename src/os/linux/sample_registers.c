#include "os/inspect.h"

#include "base/text.h"
#include "os/gpu_code.h"
#include "os/linux/maps.h"
#include "os/linux/pause.h"
#include "os/linux/procfs.h"
#include "os/memory.h"

enum { TRAIL = 64, POINTED_AT = 256 };

typedef struct {
    int64_t pid, thread;
    uint64_t state;
    uint64_t trail[TRAIL]; /* the instruction, then words among which are the latest return addresses */
    tg_code_kind kind[TRAIL];
} sight;

static bool find_running(void *context, int64_t thread) {
    sight *seen = context;
    tg_procfs_status status;
    if (tg_procfs_read_status(seen->pid, thread, &status) && status.state == 'R')
        seen->thread = thread;
    return !seen->thread;
}

static void look(void *context, const tg_registers *registers) {
    sight *seen = context;
    seen->state = registers->hash;
    /* An interpreter keeps its counters in objects, so its registers alone repeat even while it works. */
    for (size_t i = 0; i < TG_REGISTER_INSTRUCTION; i++) {
        uint8_t pointed_at[POINTED_AT];
        size_t size = tg_memory_read_some(seen->pid, registers->value[i], pointed_at, sizeof pointed_at);
        seen->state = tg_text_hash(seen->state, pointed_at, size);
    }
    seen->trail[0] = registers->value[TG_REGISTER_INSTRUCTION];
#if defined(__aarch64__)
    seen->trail[1] = registers->value[30]; /* the link register */
#endif
    tg_memory_read_some(seen->pid, registers->value[TG_REGISTER_STACK], seen->trail + 2,
                        sizeof seen->trail - 2 * sizeof *seen->trail);
}

static bool mark_trail(void *context, const tg_mapping *mapping) {
    sight *seen = context;
    for (size_t i = 0; mapping->executable && i < TRAIL; i++)
        if (seen->trail[i] >= mapping->start && seen->trail[i] < mapping->end)
            seen->kind[i] = tg_gpu_code_kind(mapping->path);
    return true;
}

bool tg_inspect_registers(int64_t pid, int64_t thread, tg_register_sample *sample) {
    sight seen = {.pid = pid};
    if (find_running(&seen, thread ? thread : pid))
        tg_inspect_threads(pid, find_running, &seen);
    if (!seen.thread || !tg_pause_thread(seen.thread, look, &seen, NULL))
        return false;

    /* The nearest code outside the C library is taken for its caller. A word left on the stack by an earlier
     * call can mislead one sample, which is the price of not unwinding. */
    tg_maps_visit(pid, mark_trail, &seen);
    size_t nearest = 0;
    while (nearest < TRAIL - 1 && seen.kind[nearest] <= TG_CODE_SYSTEM)
        nearest++;
    *sample =
        (tg_register_sample){.state = seen.state, .in_gpu_driver = seen.kind[nearest] == TG_CODE_GPU_DRIVER};
    return true;
}
