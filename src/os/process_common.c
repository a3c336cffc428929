#include "os/process.h"

bool tg_process_is_alive(tg_process process) {
    tg_process now;
    return tg_process_identify(process.pid, &now) && now.start == process.start;
}
