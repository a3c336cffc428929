#include "os/places.h"

#include <stdlib.h>

#include "os/windows/wide.h"

const char tg_places_nvml[] = "nvml.dll";
const char tg_places_cuda[] = "nvcuda.dll";

bool tg_places_state(char *out) {
    const wchar_t *folder = _wgetenv(L"LOCALAPPDATA");
    return folder && folder[0] && tg_wide_to_text(out, TG_PATH_MAX, folder);
}
