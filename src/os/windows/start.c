#include "os/start.h"

bool tg_start_describe(tg_start *start) {
    (void)start;
    return false;
}

bool tg_start_orphan(void) {
    return false;
}

void tg_start_repeat(const tg_start *start, char *const *variables) {
    (void)start, (void)variables;
}

int tg_start_command(char *const *arguments, char *const *variables) {
    (void)arguments, (void)variables;
    return 126;
}
