#include "gpu/board.h"

#include "os/clock.h"
#include "os/shared_memory.h"

static const double poll_seconds = 0.04;

void tg_gpu_board_serve(const char *name) {
    tg_shared_memory memory;
    tg_nvml *nvml = tg_nvml_open();
    if (!nvml || !tg_shared_memory_open(&memory, name, sizeof(tg_gpu_board), NULL))
        return;
    for (tg_gpu_board *board = memory.data;; tg_clock_sleep(poll_seconds)) {
        uint32_t asked = board->asked;
        if (asked != board->answered) {
            board->sample = *tg_nvml_sample(nvml);
            board->answered = asked;
        }
    }
}
