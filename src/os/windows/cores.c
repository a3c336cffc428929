#include "os/cores.h"

#include <stdlib.h>
#include <windows.h>

#include "os/error.h"

typedef SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX relation;

static tg_cpus members(const PROCESSOR_RELATIONSHIP *part) {
    tg_cpus cpus = {{0}};
    for (const GROUP_AFFINITY *group = part->GroupMask; group < part->GroupMask + part->GroupCount; group++)
        if (group->Group < TG_COUNT(cpus.bits))
            cpus.bits[group->Group] = group->Mask;
    return cpus;
}

/* `classes` gets each CPU's efficiency class, which is higher for a faster one. */
static void read_relations(tg_cores *cores, BYTE *classes) {
    DWORD size = 0;
    GetLogicalProcessorInformationEx(RelationAll, NULL, &size);
    char *all = malloc(size);
    if (!all || !GetLogicalProcessorInformationEx(RelationAll, (relation *)all, &size))
        size = 0;
    int16_t packages = 0;
    for (DWORD at = 0; at < size; at += ((const relation *)(all + at))->Size) {
        const relation *one = (const relation *)(all + at);
        bool is_core = one->Relationship == RelationProcessorCore;
        if (!is_core && one->Relationship != RelationProcessorPackage)
            continue;
        tg_cpus cpus = members(&one->Processor);
        for (int cpu = -1; (cpu = tg_cpus_next(&cpus, cpu)) >= 0;) {
            if (is_core) {
                tg_cpus_add(&cores->online, cpu);
                cores->cpus[cpu].core = (int16_t)tg_cpus_next(&cpus, -1);
                classes[cpu] = (&one->Processor.Flags)[1]; /* EfficiencyClass, which mingw-w64 lacks */
            } else {
                cores->cpus[cpu].package = packages;
            }
        }
        packages = (int16_t)(packages + !is_core);
    }
    free(all);
}

void tg_cores_read(tg_cores *cores) {
    *cores = (tg_cores){0};
    for (int cpu = 0; cpu < TG_CPUS_MAX; cpu++)
        cores->cpus[cpu].core = (int16_t)cpu;
    BYTE classes[TG_CPUS_MAX] = {0}, fastest = 0, slowest = UINT8_MAX;
    read_relations(cores, classes);
    for (int cpu = -1; (cpu = tg_cpus_next(&cores->online, cpu)) >= 0;) {
        fastest = max(fastest, classes[cpu]);
        slowest = min(slowest, classes[cpu]);
    }
    for (int cpu = -1; fastest > slowest && (cpu = tg_cpus_next(&cores->online, cpu)) >= 0;)
        cores->cpus[cpu].kind = classes[cpu] == fastest ? TG_CORE_PERFORMANCE : TG_CORE_EFFICIENCY;

    /* A process's mask is of one group. Unless somebody has narrowed it, a thread may move to any group. */
    DWORD_PTR ours, all;
    GROUP_AFFINITY group;
    cores->allowed = cores->online;
    if (GetProcessAffinityMask(GetCurrentProcess(), &ours, &all) && ours && ours != all &&
        GetThreadGroupAffinity(GetCurrentThread(), &group) && group.Group < TG_COUNT(cores->allowed.bits)) {
        cores->allowed = (tg_cpus){{0}};
        cores->allowed.bits[group.Group] = ours;
    }
}

bool tg_cores_pin(int cpu, tg_error *error) {
    GROUP_AFFINITY group = {.Group = (WORD)(cpu / 64), .Mask = (KAFFINITY)1 << (cpu & 63)};
    return SetThreadGroupAffinity(GetCurrentThread(), &group, NULL) ||
           tg_os_fail(error, "cannot move to CPU %d", cpu);
}

int tg_cores_current(void) {
    PROCESSOR_NUMBER number;
    GetCurrentProcessorNumberEx(&number);
    return number.Group * 64 + number.Number;
}

int tg_cores_find_threads(int64_t pid, unsigned stride, unsigned turn,
                          void (*visit)(void *context, int64_t thread, int cpu, bool is_first),
                          void *context) {
    (void)pid, (void)stride, (void)turn, (void)visit, (void)context;
    return 0;
}
