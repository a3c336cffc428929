#include "os/usage.h"

#include <windows.h>

#include <psapi.h>

#include "os/windows/wide.h"

/* Windows has no OOM killer, and its shared memory is part of the commit. */
void tg_usage_of_machine(tg_gauge gauges[TG_GAUGE_COUNT], tg_oom_count *oom) {
    *oom = (tg_oom_count){0};
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    if (!GlobalMemoryStatusEx(&memory))
        return;
    /* Despite their names, these two are the commit limit and what is left of it. Full RAM only
     * means paging. */
    gauges[TG_GAUGE_COMMIT] = (tg_gauge){(int64_t)(memory.ullTotalPageFile - memory.ullAvailPageFile),
                                         (int64_t)memory.ullTotalPageFile};
}

/* The limit is that of the job object which we are in, and so the job too. Handles have none
 * worth watching. */
int64_t tg_usage_of_process(int64_t pid, tg_gauge gauges[TG_GAUGE_COUNT]) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION job = {0};
    QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &job, sizeof job, NULL);
    DWORD flags = job.BasicLimitInformation.LimitFlags;
    SIZE_T limit = flags & JOB_OBJECT_LIMIT_PROCESS_MEMORY ? job.ProcessMemoryLimit
                   : flags & JOB_OBJECT_LIMIT_JOB_MEMORY   ? job.JobMemoryLimit
                                                           : 0;
    HANDLE process = OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, FALSE, (DWORD)pid);
    if (!process)
        return 0;
    PROCESS_MEMORY_COUNTERS memory = {0};
    if (K32GetProcessMemoryInfo(process, &memory, sizeof memory))
        tg_gauge_keep_fuller(&gauges[TG_GAUGE_PROCESS_MEMORY],
                             (tg_gauge){(int64_t)memory.PagefileUsage, (int64_t)limit});
    CloseHandle(process);
    return (int64_t)memory.PagefileUsage;
}

tg_spare_memory tg_usage_spare_memory(void) {
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    if (!GlobalMemoryStatusEx(&memory))
        return (tg_spare_memory){0};
    DWORDLONG least =
        memory.ullAvailPhys < memory.ullAvailPageFile ? memory.ullAvailPhys : memory.ullAvailPageFile;
    tg_spare_memory spare = {.bytes = (int64_t)least,
                             .before_swap = (int64_t)memory.ullAvailPhys,
                             .total = (int64_t)memory.ullTotalPhys};
    tg_gauge gauges[TG_GAUGE_COUNT] = {0};
    tg_usage_of_process(GetCurrentProcessId(), gauges);
    tg_gauge job = gauges[TG_GAUGE_PROCESS_MEMORY];
    if (job.limit > 0 && job.limit - job.used < spare.bytes) {
        spare.bytes = job.limit - job.used;
        spare.total = job.limit;
    }
    return spare;
}

void tg_usage_of_disk(const char *folder, tg_gauge *gauge) {
    wchar_t wide[TG_PATH_MAX];
    ULARGE_INTEGER spare, total;
    if (tg_wide_from_text(wide, TG_PATH_MAX, folder) && GetDiskFreeSpaceExW(wide, &spare, &total, NULL))
        *gauge = (tg_gauge){(int64_t)(total.QuadPart - spare.QuadPart), (int64_t)total.QuadPart};
}

void tg_usage_cpu_model(char *model, size_t size) {
    DWORD room = (DWORD)size;
    if (RegGetValueA(HKEY_LOCAL_MACHINE, "HARDWARE\\DESCRIPTION\\System\\CentralProcessor\\0",
                     "ProcessorNameString", RRF_RT_REG_SZ, NULL, model, &room) != ERROR_SUCCESS)
        model[0] = '\0';
}
