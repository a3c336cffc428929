#include "doctor/fault_injection.h"

#include <stdlib.h>
#include <string.h>

#include "os/cores.h"
#include "os/stress.h"

const char *tg_fault_injection_setting(void) {
    const char *setting = getenv(TG_FAULT_INJECTION_VARIABLE);
    return setting && setting[0] ? setting : NULL;
}

bool tg_fault_injection_wants(const char *kind) {
    const char *setting = tg_fault_injection_setting();
    size_t length = strlen(kind);
    if (!setting || strncmp(setting, kind, length) != 0)
        return false;
    return !setting[length] ||
           (setting[length] == '@' && strtol(setting + length + 1, NULL, 10) == tg_cores_current());
}

void tg_fault_injection_process(const char *crash, const char *hang) {
    if (tg_fault_injection_wants(crash)) {
        volatile char *gone = tg_stress_claim(1);
        tg_stress_release((void *)gone, 1);
        *gone = 1;
    }
    for (volatile bool spinning = tg_fault_injection_wants(hang); spinning;) {
    }
}
