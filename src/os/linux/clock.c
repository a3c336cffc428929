#include "os/clock.h"

#include <time.h>

static double read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

double tg_clock_now(void) {
    return read_clock(CLOCK_MONOTONIC);
}

double tg_clock_wall(void) {
    return read_clock(CLOCK_REALTIME);
}

void tg_clock_sleep(double seconds) {
    struct timespec time = {.tv_sec = (time_t)seconds};
    time.tv_nsec = (long)((seconds - (double)time.tv_sec) * 1e9);
    nanosleep(&time, NULL);
}
