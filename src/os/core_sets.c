/* The parts of os/cores.h that are the same on every system. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "os/cores.h"

bool tg_cpus_has(const tg_cpus *cpus, int cpu) {
    return cpu >= 0 && cpu < TG_CPUS_MAX && (cpus->bits[cpu / 64] >> (cpu % 64) & 1);
}

void tg_cpus_add(tg_cpus *cpus, int cpu) {
    if (cpu >= 0 && cpu < TG_CPUS_MAX)
        cpus->bits[cpu / 64] |= UINT64_C(1) << (cpu % 64);
}

void tg_cpus_add_all(tg_cpus *cpus, const tg_cpus *others) {
    for (size_t i = 0; i < TG_COUNT(cpus->bits); i++)
        cpus->bits[i] |= others->bits[i];
}

tg_cpus tg_cpus_without(const tg_cpus *cpus, const tg_cpus *others) {
    tg_cpus left = *cpus;
    for (size_t i = 0; i < TG_COUNT(left.bits); i++)
        left.bits[i] &= ~others->bits[i];
    return left;
}

int tg_cpus_count(const tg_cpus *cpus) {
    int count = 0;
    for (size_t i = 0; i < TG_COUNT(cpus->bits); i++)
        for (uint64_t bits = cpus->bits[i]; bits; bits &= bits - 1)
            count++;
    return count;
}

int tg_cpus_next(const tg_cpus *cpus, int cpu) {
    while (++cpu < TG_CPUS_MAX) {
        if (tg_cpus_has(cpus, cpu))
            return cpu;
        if (!cpus->bits[cpu / 64])
            cpu |= 63;
    }
    return -1;
}

/* Moves `*at` past the number. -1 when no CPU's is there. */
static int take_number(const char **at) {
    if (!isdigit((unsigned char)**at))
        return -1;
    char *end;
    long long number = strtoll(*at, &end, 10);
    *at = end;
    return number < TG_CPUS_MAX ? (int)number : -1;
}

bool tg_cpus_parse(tg_cpus *cpus, const char *list) {
    tg_cpus found = {{0}};
    *cpus = found;
    do {
        list += strspn(list, " ");
        int first = take_number(&list), last = first;
        if (*list == '-') {
            list++;
            last = take_number(&list);
        }
        if (first < 0 || last < first)
            return false;
        while (first <= last)
            tg_cpus_add(&found, first++);
    } while (*list == ',' && *++list);
    if (list[strspn(list, " \r\n")])
        return false;
    *cpus = found;
    return true;
}

void tg_cpus_write(tg_text *text, const tg_cpus *cpus) {
    const char *separator = "";
    for (int cpu = tg_cpus_next(cpus, -1); cpu >= 0; cpu = tg_cpus_next(cpus, cpu), separator = ",") {
        tg_text_add(text, "%s%d", separator, cpu);
        if (!tg_cpus_has(cpus, cpu + 1))
            continue;
        while (tg_cpus_has(cpus, cpu + 1))
            cpu++;
        tg_text_add(text, "-%d", cpu);
    }
}

tg_cpus tg_cores_siblings(const tg_cores *cores, int cpu) {
    tg_cpus siblings = {{0}};
    if (cpu < 0 || cpu >= TG_CPUS_MAX)
        return siblings;
    tg_cpus_add(&siblings, cpu);
    for (int other = -1; (other = tg_cpus_next(&cores->online, other)) >= 0;)
        if (cores->cpus[other].core == cores->cpus[cpu].core)
            tg_cpus_add(&siblings, other);
    return siblings;
}

int tg_cores_count(const tg_cores *cores, const tg_cpus *cpus) {
    tg_cpus firsts = {{0}};
    for (int cpu = -1; (cpu = tg_cpus_next(cpus, cpu)) >= 0;)
        tg_cpus_add(&firsts, cores->cpus[cpu].core);
    return tg_cpus_count(&firsts);
}

void tg_cores_describe(tg_text *text, const tg_cores *cores, int cpu) {
    if (cpu < 0 || cpu >= TG_CPUS_MAX) {
        tg_text_add(text, "an unknown core");
        return;
    }
    tg_cpus siblings = tg_cores_siblings(cores, cpu);
    bool shared = tg_cpus_count(&siblings) > 1;
    tg_core_kind kind = cores->cpus[cpu].kind;
    tg_text_add(text, "core %d", cores->cpus[cpu].core);
    if (shared) {
        tg_text_add(text, " (CPUs ");
        tg_cpus_write(text, &siblings);
    }
    if (kind != TG_CORE_PLAIN)
        tg_text_add(text, "%s%s", shared ? ", " : " (",
                    kind == TG_CORE_PERFORMANCE ? "performance" : "efficiency");
    if (shared || kind != TG_CORE_PLAIN)
        tg_text_add(text, ")");
}
