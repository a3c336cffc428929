#include "os/clock.h"

#include <windows.h>

#include "os/windows/handle.h"

#ifndef CREATE_WAITABLE_TIMER_HIGH_RESOLUTION
#define CREATE_WAITABLE_TIMER_HIGH_RESOLUTION 2
#endif

/* Unlike the performance counter, this one stands still while the machine sleeps. */
double tg_clock_now(void) {
    ULONGLONG ticks = 0;
    QueryUnbiasedInterruptTime(&ticks);
    return (double)ticks / 1e7;
}

double tg_clock_wall(void) {
    FILETIME time;
    GetSystemTimePreciseAsFileTime(&time);
    return (double)tg_handle_time_ns(time) / 1e9;
}

/* Sleep() rounds up to 16 ms. */
void tg_clock_sleep(double seconds) {
    HANDLE timer =
        CreateWaitableTimerExW(NULL, NULL, CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, TIMER_ALL_ACCESS);
    LARGE_INTEGER due = {.QuadPart = -(LONGLONG)(seconds * 1e7)};
    if (timer && SetWaitableTimer(timer, &due, 0, NULL, NULL, FALSE))
        WaitForSingleObject(timer, INFINITE);
    else
        Sleep((DWORD)(seconds * 1e3) + 1);
    tg_handle_close(timer);
}
