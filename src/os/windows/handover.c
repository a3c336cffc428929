#include "os/handover.h"

#include <stdlib.h>

bool tg_handover_prepare(void) {
    return false;
}

void tg_handover_relay(int64_t standby) {
    (void)standby;
    _Exit(1);
}

bool tg_handover_listen(tg_handover_address *address) {
    (void)address;
    return false;
}

bool tg_handover_await(void) {
    return false;
}

bool tg_handover_accept(const char *name) {
    (void)name;
    return false;
}

void tg_handover_dismiss(tg_process relay) {
    (void)relay;
}

void tg_handover_offer(const tg_handover_address *address) {
    (void)address;
}
