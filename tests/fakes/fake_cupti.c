/* Stands in for CUPTI's callbacks, over the fake driver. With FAKE_CUPTI_TAKEN, a profiler has them. */
#include <stdlib.h>

#include "fake_cuda_waits.h"
#include "os/gpu_code.h"
#include "os/library.h"

typedef struct {
    int site;
    const char *function;
    void *parameters;
} callback_data;

typedef void callback(void *context, int domain, uint32_t id, const callback_data *data);

TG_EXPORT int cuptiSubscribe(void **subscriber, callback *function, void *context);
TG_EXPORT int cuptiEnableCallback(uint32_t on, void *subscriber, int domain, uint32_t id);

enum { DRIVER_CALLS = 1, IDS = 700, INVALID_PARAMETER = 1, NOT_INITIALIZED = 15, TAKEN = 39 };

static callback *subscribed;
static bool enabled[IDS];

static void on_call(uint32_t id, const char *function, void *parameters) {
    if (enabled[id])
        subscribed(NULL, DRIVER_CALLS, id, &(callback_data){0, function, parameters});
}

int cuptiSubscribe(void **subscriber, callback *function, void *context) {
    char driver[TG_PATH_MAX];
    void (*set_hook)(fake_cuda_hook *);
    if (getenv("FAKE_CUPTI_TAKEN"))
        return TAKEN;
    if (context || !tg_library_find_loaded(driver, tg_gpu_code_driver) ||
        !tg_library_find(tg_library_open(driver), "fake_cuda_set_hook", &set_hook))
        return NOT_INITIALIZED;
    subscribed = function;
    *subscriber = enabled;
    set_hook(on_call);
    return 0;
}

int cuptiEnableCallback(uint32_t on, void *subscriber, int domain, uint32_t id) {
    if (subscriber != enabled || domain != DRIVER_CALLS || id >= IDS)
        return INVALID_PARAMETER;
    enabled[id] = on;
    return 0;
}
