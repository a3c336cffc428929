#include "os/turn.h"

void tg_turn_join(const char *run_folder) {
    (void)run_folder;
}

bool tg_turn_take(void) {
    return false;
}

void tg_turn_end(void) {
}
