#include "os/parallel.h"

#include <stdlib.h>
#include <windows.h>

int tg_parallel_cores(void) {
    DWORD_PTR cores = 0, all;
    int count = 0;
    for (GetProcessAffinityMask(GetCurrentProcess(), &cores, &all); cores; cores &= cores - 1)
        count++;
    return count ? count : (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

static DWORD WINAPI run(void *context) {
    const tg_thread *self = context;
    self->work(self->context);
    return 0;
}

void tg_parallel_run(int threads, void (*work)(void *context), void *context) {
    HANDLE others[TG_PARALLEL_MAX - 1];
    tg_thread self = {work, context, 0};
    int started = 0;
    while (started < threads - 1 && started < TG_PARALLEL_MAX - 1 &&
           (others[started] = CreateThread(NULL, 0, run, &self, 0, NULL)))
        started++;
    work(context);
    while (started) {
        WaitForSingleObject(others[--started], INFINITE);
        CloseHandle(others[started]);
    }
}

static DWORD WINAPI run_and_free(void *context) {
    run(context);
    free(context);
    return 0;
}

bool tg_parallel_within(int seconds, void (*work)(void *context), void *context) {
    tg_thread *self = malloc(sizeof *self);
    if (self)
        *self = (tg_thread){work, context, 0};
    HANDLE other = self ? CreateThread(NULL, 0, run_and_free, self, 0, NULL) : NULL;
    if (!other) {
        free(self);
        work(context);
        return true;
    }
    bool has_ended = WaitForSingleObject(other, (DWORD)seconds * 1000) == WAIT_OBJECT_0;
    CloseHandle(other);
    return has_ended;
}

void tg_thread_start(tg_thread *thread, void (*work)(void *context), void *context) {
    *thread = (tg_thread){work, context, 0};
    if (!(thread->handle = (uintptr_t)CreateThread(NULL, 0, run, thread, 0, NULL)))
        work(context);
}

void tg_thread_join(tg_thread *thread) {
    if (thread->handle) {
        WaitForSingleObject((HANDLE)thread->handle, INFINITE);
        CloseHandle((HANDLE)thread->handle);
    }
    thread->handle = 0;
}
