/* GetWriteWatch serves only memory that was allocated for it, which a job's tensors are not. */
#include "os/write_watch.h"

tg_pages tg_pages_within(uint64_t address, uint64_t size) {
    (void)size;
    return (tg_pages){address, address};
}

tg_pages tg_pages_around(uint64_t address, uint64_t size) {
    return (tg_pages){address, address + size};
}

bool tg_write_watch_is_possible(void) {
    return false;
}

bool tg_write_watch_begin(tg_pages pages) {
    (void)pages;
    return false;
}

bool tg_write_watch_is_untouched(tg_pages pages) {
    (void)pages;
    return false;
}

void tg_write_watch_end(tg_pages pages) {
    (void)pages;
}

void tg_write_watch_quicken(tg_pages pages) {
    (void)pages;
}

bool tg_write_watch_is_private(uint64_t address) {
    (void)address;
    return false;
}
