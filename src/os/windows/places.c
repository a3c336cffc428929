#include "os/places.h"

#include <uv.h>

const char tg_places_nvml[] = "nvml.dll";

bool tg_places_state(char *out) {
    size_t size = TG_PATH_MAX;
    return uv_os_getenv("LOCALAPPDATA", out, &size) == 0 && out[0];
}
