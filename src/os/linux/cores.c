#include "os/cores.h"

#include <sched.h>
#include <stdlib.h>

#include "os/error.h"
#include "os/inspect.h"
#include "os/linux/procfs.h"

static tg_cpus read_list(const char *root, const char *name) {
    char list[4096];
    tg_cpus cpus;
    tg_procfs_read(list, sizeof list, "%s/devices/%s", root, name);
    tg_cpus_parse(&cpus, list);
    return cpus;
}

static int read_number(const char *root, int cpu, const char *name) {
    char text[32];
    tg_procfs_read(text, sizeof text, "%s/devices/system/cpu/cpu%d/%s", root, cpu, name);
    int number = (int)strtol(text, NULL, 10);
    return number > 0 ? number : 0;
}

/* Intel lists its efficiency cores. Elsewhere only their capacity tells them, and that also differs by a few
 * percent between cores of one kind. */
static tg_cpus find_efficient(const char *root, const tg_cpus *online) {
    tg_cpus efficient = read_list(root, "cpu_atom/cpus");
    if (tg_cpus_count(&efficient))
        return efficient;
    int capacities[TG_CPUS_MAX] = {0}, most = 0;
    for (int cpu = -1; (cpu = tg_cpus_next(online, cpu)) >= 0;) {
        capacities[cpu] = read_number(root, cpu, "cpu_capacity");
        most = capacities[cpu] > most ? capacities[cpu] : most;
    }
    for (int cpu = 0; cpu < TG_CPUS_MAX; cpu++)
        if (capacities[cpu] && capacities[cpu] < 0.8 * most)
            tg_cpus_add(&efficient, cpu);
    return efficient;
}

void tg_cores_read(tg_cores *cores) {
    const char *root = getenv("TRAINGUARD_SYSFS");
    root = root && root[0] ? root : "/sys";
    *cores = (tg_cores){.online = read_list(root, "system/cpu/online")};
    cpu_set_t mask;
    bool listed = tg_cpus_count(&cores->online) > 0, masked = sched_getaffinity(0, sizeof mask, &mask) == 0;
    for (int cpu = 0; cpu < TG_CPUS_MAX; cpu++) {
        cores->cpus[cpu].core = (int16_t)cpu;
        if (!listed && masked && CPU_ISSET(cpu, &mask))
            tg_cpus_add(&cores->online, cpu);
        if (tg_cpus_has(&cores->online, cpu) && (!masked || CPU_ISSET(cpu, &mask)))
            tg_cpus_add(&cores->allowed, cpu);
    }
    tg_cpus efficient = find_efficient(root, &cores->online);
    for (int cpu = -1; (cpu = tg_cpus_next(&cores->online, cpu)) >= 0;) {
        /* Not core_id, which repeats in each package, and in each die of some. */
        char name[80];
        TG_FORMAT(name, "system/cpu/cpu%d/topology/thread_siblings_list", cpu);
        tg_cpus siblings = read_list(root, name);
        tg_cpus_add(&siblings, cpu);
        cores->cpus[cpu].core = (int16_t)tg_cpus_next(&siblings, -1);
        cores->cpus[cpu].package = (int16_t)read_number(root, cpu, "topology/physical_package_id");
        if (tg_cpus_count(&efficient))
            cores->cpus[cpu].kind = tg_cpus_has(&efficient, cpu) ? TG_CORE_EFFICIENCY : TG_CORE_PERFORMANCE;
    }
}

bool tg_cores_pin(int cpu, tg_error *error) {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(cpu, &mask);
    return sched_setaffinity(0, sizeof mask, &mask) == 0 || tg_os_fail(error, "cannot move to CPU %d", cpu);
}

int tg_cores_current(void) {
    return sched_getcpu();
}

typedef struct {
    int64_t pid;
    unsigned stride, turn, count;
    void (*visit)(void *context, int64_t thread, int cpu, bool is_first);
    void *context;
} search;

static bool look_at(void *context, int64_t thread) {
    search *self = context;
    tg_procfs_status status;
    bool is_due = (self->count++ + self->turn) % self->stride == 0 || thread == self->pid;
    if (is_due && tg_procfs_read_status(self->pid, thread, &status) && status.state == 'R')
        self->visit(self->context, thread, status.core, thread == self->pid);
    return true;
}

int tg_cores_find_threads(int64_t pid, unsigned stride, unsigned turn,
                          void (*visit)(void *context, int64_t thread, int cpu, bool is_first),
                          void *context) {
    search self = {.pid = pid, .stride = stride, .turn = turn, .visit = visit, .context = context};
    tg_inspect_threads(pid, look_at, &self);
    return (int)self.count;
}
