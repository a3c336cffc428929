/* blocking-wait: a thread that waits for the GPU sleeps until it is woken, where by default it would spin.
 *
 * The mode is a flag of each device's primary context, the one that the CUDA runtime uses. We are called
 * inside cuInit, when the driver takes no calls, so a thread sets the flag as soon as it does. The thread
 * then stays until a context is in use with the flag on, since the program may choose a mode of its own. */
#include <stdatomic.h>
#include <stdlib.h>

#include "inject/inject.h"
#include "os/clock.h"
#include "os/library.h"

enum { WAIT_MODES = 0x07, WAIT_BLOCKING = 0x04 };
enum { MAP_HOST = 0x08 }; /* always on, and not among the flags that a primary context may be given */
enum { LOOKS_AFTER_USE = 40, POLLS_FOR_EXIT = 1000 };
static const char remedy[] = "blocking-wait";
static const double poll_seconds = 0.001, look_seconds = 0.05, patience_seconds = 30;

static struct {
    int (*count_devices)(int *count);
    int (*get_device)(int *device, int ordinal);
    int (*get_state)(int device, unsigned *flags, int *active);
    int (*set_flags)(int device, unsigned flags);
} cuda;

static atomic_bool exiting, looking;

/* Returns the driver's result. `*in_use` becomes true if the context is in use, and has the mode. */
static int make_blocking(int ordinal, bool *in_use) {
    int device, active, result = cuda.get_device(&device, ordinal);
    unsigned flags;
    if (result != TG_CUDA_SUCCESS || (result = cuda.get_state(device, &flags, &active)) != TG_CUDA_SUCCESS)
        return result;
    if ((flags & WAIT_MODES) != WAIT_BLOCKING)
        return cuda.set_flags(device, (flags & ~(unsigned)(WAIT_MODES | MAP_HOST)) | WAIT_BLOCKING);
    *in_use |= active != 0;
    return TG_CUDA_SUCCESS;
}

static int look(bool *in_use) {
    int count = 0, result = cuda.count_devices(&count);
    for (int ordinal = 0; result == TG_CUDA_SUCCESS && ordinal < count; ordinal++)
        result = make_blocking(ordinal, in_use);
    return result;
}

static void keep_blocking(void) {
    double overdue = tg_clock_now() + patience_seconds;
    bool in_use = false, doubted = false;
    for (int looks_in_use = 0; looks_in_use < LOOKS_AFTER_USE;) {
        looking = true;
        int result = exiting ? TG_CUDA_SUCCESS : look(&in_use);
        bool starting = result == TG_CUDA_NOT_INITIALIZED && tg_clock_now() < overdue;
        bool refused = result != TG_CUDA_SUCCESS && !starting;
        if (in_use && looks_in_use++ == 0) {
            tg_inject_report(remedy, true, "the driver reports the blocking mode on the context in use");
        } else if (!in_use && refused) {
            tg_inject_report(remedy, false, "the driver refused to change the mode (CUDA error %d)", result);
        } else if (!in_use && !doubted && tg_clock_now() > overdue) {
            doubted = true;
            tg_inject_report(remedy, false, "the program has not used the context whose mode we can set");
        }
        looking = false;
        if (exiting || refused)
            return;
        tg_clock_sleep(starting ? poll_seconds : look_seconds);
    }
}

/* The driver must not be taken down under a call of ours. */
static void stop_looking(void) {
    exiting = true;
    for (int poll = 0; looking && poll < POLLS_FOR_EXIT; poll++)
        tg_clock_sleep(poll_seconds);
}

void tg_inject_blocking_wait(void *driver) {
    if (!tg_library_find(driver, "cuDeviceGetCount", &cuda.count_devices) ||
        !tg_library_find(driver, "cuDeviceGet", &cuda.get_device) ||
        !tg_library_find(driver, "cuDevicePrimaryCtxGetState", &cuda.get_state) ||
        !tg_library_find(driver, "cuDevicePrimaryCtxSetFlags_v2", &cuda.set_flags))
        tg_inject_report(remedy, false, "it needs a driver for CUDA 11 or newer");
    else if (atexit(stop_looking) != 0 || !tg_library_start_thread(keep_blocking))
        tg_inject_report(remedy, false, "no thread could be started");
}
