#include "os/file_access.h"

void tg_file_access_join(const char *run_folder) {
    (void)run_folder;
}

bool tg_file_access_take(void) {
    return false;
}

void tg_file_access_end(void) {
}
