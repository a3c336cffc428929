/* Stands in for NVIDIA's driver, with a wait that goes wrong. The seventh cuStreamSynchronize of each process
 * hangs (or crashes, if FAKE_CUDA_FAULT is "crash") unless what FAKE_CUDA_CURE names is in force:
 *
 *   blocking   the context has the blocking wait mode
 *   polling    the stream was queried until its work was done
 *   NAME       that variable is set
 *
 * Like the real one, it loads CUDA_INJECTION64_PATH inside cuInit, and takes no other call until that ends.
 */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "fake_cuda_waits.h"
#include "os/clock.h"
#include "os/library.h"

enum { NOT_INITIALIZED = 3, NOT_READY = 600, WAIT_MODES = 7, BLOCKING = 4, BAD_WAIT = 7, QUERIES = 3 };

static atomic_bool initialized, active;
static atomic_uint flags;
static atomic_int looks_in_use;
static int waits, queries_left;
static fake_cuda_hook *hook;

static bool is(const char *variable, const char *value) {
    const char *set = getenv(variable);
    return set && strcmp(set, value) == 0;
}

static bool is_blocking(void) {
    return (flags & WAIT_MODES) == BLOCKING;
}

static bool is_cured(void) {
    const char *cure = getenv("FAKE_CUDA_CURE");
    return is("FAKE_CUDA_CURE", "blocking")  ? is_blocking()
           : is("FAKE_CUDA_CURE", "polling") ? queries_left == 0
                                             : cure && getenv(cure);
}

int cuInit(unsigned zero) {
    char path[TG_PATH_MAX];
    int (*initialize)(void);
    if (tg_library_read_variable(path, "CUDA_INJECTION64_PATH") &&
        tg_library_find(tg_library_open(path), "InitializeInjection", &initialize))
        initialize();
    initialized = true;
    return (int)zero;
}

int cuDeviceGetCount(int *count) {
    *count = 1;
    return initialized ? 0 : NOT_INITIALIZED;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return 0;
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags_out, int *active_out) {
    *flags_out = flags;
    *active_out = active;
    looks_in_use += *active_out && (*flags_out & WAIT_MODES) == BLOCKING;
    return device;
}

int cuDevicePrimaryCtxSetFlags_v2(int device, unsigned new_flags) {
    flags = new_flags;
    return device;
}

/* A real context takes a good part of a second to make, and a real job is long. This stands in for both. */
int cuDevicePrimaryCtxRetain(void **context, int device) {
    const char *remedies = getenv("TRAINGUARD_REMEDIES"), *injected = getenv("CUDA_INJECTION64_PATH");
    *context = &active;
    active = true;
    while (remedies && strstr(remedies, "blocking-wait") && injected && strstr(injected, "libtrainguard") &&
           looks_in_use < 2)
        tg_clock_sleep(0.01);
    return device;
}

int cuLaunchKernel(void) {
    queries_left = QUERIES;
    return 0;
}

int cuStreamQuery(void *stream) {
    if (stream != &active) /* the one stream that there is goes by the context's address */
        abort();
    return queries_left > 0 && --queries_left > 0 ? NOT_READY : 0;
}

int cuStreamQuery_ptsz(void *stream) {
    return cuStreamQuery(stream);
}

int cuEventQuery(void *event) {
    return cuStreamQuery(event);
}

int cuStreamSynchronize(void *stream) {
    static int *volatile nowhere;
    if (hook)
        hook(126, "cuStreamSynchronize", &stream);
    if (++waits != BAD_WAIT || is_cured())
        return 0;
    if (is("FAKE_CUDA_FAULT", "crash"))
        *nowhere = 1; // NOLINT(clang-analyzer-core.NullDereference)
    while (!is_blocking())
        continue;
    tg_clock_sleep(1e6);
    return 0;
}

void fake_cuda_set_hook(fake_cuda_hook *new_hook) {
    hook = new_hook;
}
