/* gpu_waiter DRIVER CHECKPOINT STEPS: a trainer in C with a checkpoint of its own, which knows nothing of
 * trainguard. It reaches the driver as a CUDA runtime that is linked in does, by no symbol that could be
 * preloaded over. With GPU_WAITER_STALL, it hangs after step 6, outside the driver. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "disk/durable.h"
#include "os/clock.h"
#include "os/library.h"

static int load(const char *path) {
    char text[32] = "";
    FILE *file = fopen(path, "r");
    if (file) {
        if (!fgets(text, sizeof text, file))
            text[0] = '\0';
        fclose(file);
    }
    return (int)strtol(text, NULL, 10);
}

int main(int count, char **arguments) {
    void *driver = count == 4 ? tg_library_open(arguments[1]) : NULL, *context;
    int (*initialize)(unsigned), (*retain)(void **, int), (*launch)(void), (*wait)(void *);
    if (!tg_library_find(driver, "cuInit", &initialize) ||
        !tg_library_find(driver, "cuDevicePrimaryCtxRetain", &retain) ||
        !tg_library_find(driver, "cuLaunchKernel", &launch) ||
        !tg_library_find(driver, "cuStreamSynchronize", &wait) || initialize(0) || retain(&context, 0))
        return 2;

    int step = load(arguments[2]), steps = (int)strtol(arguments[3], NULL, 10);
    printf("from step %d\n", step);
    while (step < steps) {
        char text[32];
        fflush(stdout);
        if (launch() || wait(context))
            return 1;
        TG_FORMAT(text, "%d\n", ++step);
        if (step % 5 == 0 && !tg_durable_write(arguments[2], text, strlen(text), NULL))
            return 1;
        printf("step %s", text);
        if (step == 6 && getenv("GPU_WAITER_STALL"))
            tg_clock_sleep(1e6);
    }
    return 0;
}
