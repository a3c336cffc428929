#include "os/usage.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include "base/text.h"
#include "os/linux/procfs.h"

static int64_t field(const char *text, const char *label) {
    return (int64_t)tg_procfs_field(text, label, 10);
}

/* 0 for "max", and for a file that is not there. */
static int64_t read_number(const char *folder, const char *name) {
    char text[32];
    tg_procfs_read(text, sizeof text, "%s/%s", folder, name);
    return strtoll(text, NULL, 10);
}

static void read_memory(tg_gauge gauges[TG_GAUGE_COUNT]) {
    char text[4096];
    if (!tg_procfs_read(text, sizeof text, "/proc/meminfo") || !strstr(text, "MemAvailable:"))
        return;
    int64_t total = field(text, "MemTotal:") + field(text, "SwapTotal:");
    int64_t spare = field(text, "MemAvailable:") + field(text, "SwapFree:");
    gauges[TG_GAUGE_MEMORY] = (tg_gauge){(total - spare) * 1024, total * 1024};
    /* In the other modes the limit is not enforced, and healthy machines are far past it. */
    if (read_number("/proc/sys/vm", "overcommit_memory") == 2)
        gauges[TG_GAUGE_COMMIT] =
            (tg_gauge){field(text, "Committed_AS:") * 1024, field(text, "CommitLimit:") * 1024};
}

typedef struct {
    const char *listed_as, *root, *limit, *usage, *events, *active_cache, *inactive_cache;
} cgroup_version;

/* Version 1 comes first: where both are mounted, it is the one that has the memory controller. */
static const cgroup_version versions[] = {
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
     "memory.oom_control", "\ntotal_active_file ", "\ntotal_inactive_file "},
    {"0::", "/sys/fs/cgroup", "memory.max", "memory.current", "memory.events", "\nactive_file ",
     "\ninactive_file "},
};

static void read_group(const cgroup_version *version, const char *folder, tg_gauge *gauge,
                       tg_oom_count *oom) {
    static const int64_t unlimited = INT64_C(1) << 60; /* version 1 has no word for it */
    char text[4096];
    if (!oom->counted && tg_procfs_read(text, sizeof text, "%s/%s", folder, version->events) &&
        strstr(text, "\noom_kill "))
        *oom = (tg_oom_count){.counted = true, .in_group = true, .kills = field(text, "\noom_kill ")};
    int64_t limit = read_number(folder, version->limit);
    if (limit <= 0 || limit >= unlimited || !tg_procfs_read(text, sizeof text, "%s/memory.stat", folder))
        return;
    /* Reading a data set fills a group with cache, which is no pressure. */
    int64_t cache = field(text, version->active_cache) + field(text, version->inactive_cache);
    int64_t usage = read_number(folder, version->usage);
    tg_gauge_keep_fuller(gauge, (tg_gauge){usage > cache ? usage - cache : 0, limit});
}

/* From our group up, since Slurm sets the limit on an ancestor, and a container sees its group as
 * the root. */
static void read_groups(tg_gauge *gauge, tg_oom_count *oom) {
    char list[4096], folder[480];
    tg_procfs_read(list, sizeof list, "/proc/self/cgroup");
    for (const cgroup_version *version = versions; version < versions + TG_COUNT(versions); version++) {
        const char *path = strstr(list, version->listed_as);
        if (!path)
            continue;
        path += strlen(version->listed_as);
        TG_FORMAT(folder, "%s%.*s", version->root, (int)strcspn(path, "\n"), path);
        for (; strlen(folder) >= strlen(version->root); *strrchr(folder, '/') = '\0')
            read_group(version, folder, gauge, oom);
        if (oom->counted || gauge->limit)
            return;
    }
}

void tg_usage_of_machine(tg_gauge gauges[TG_GAUGE_COUNT], tg_oom_count *oom) {
    char text[8192];
    *oom = (tg_oom_count){0};
    read_memory(gauges);
    read_groups(&gauges[TG_GAUGE_GROUP_MEMORY], oom);
    if (!oom->counted && tg_procfs_read(text, sizeof text, "/proc/vmstat") && strstr(text, "\noom_kill "))
        *oom = (tg_oom_count){.counted = true, .kills = field(text, "\noom_kill ")};
    tg_usage_of_disk("/dev/shm", &gauges[TG_GAUGE_SHARED_MEMORY]);
}

static void keep_within(tg_spare_memory *spare, tg_gauge gauge) {
    if (gauge.limit > 0 && gauge.limit - gauge.used < spare->bytes) {
        spare->bytes = gauge.limit - gauge.used;
        spare->total = gauge.limit < spare->total ? gauge.limit : spare->total;
    }
}

/* Every group above us counts, by the bytes that it has left. Past memory.high, a group is swapped. */
static void keep_within_groups(tg_spare_memory *spare, cgroup_version version) {
    char list[4096], folder[480];
    tg_procfs_read(list, sizeof list, "/proc/self/cgroup");
    const char *path = strstr(list, version.listed_as);
    if (!path)
        return;
    path += strlen(version.listed_as);
    TG_FORMAT(folder, "%s%.*s", version.root, (int)strcspn(path, "\n"), path);
    const char *limits[] = {version.limit, "memory.high"};
    for (; strlen(folder) >= strlen(version.root); *strrchr(folder, '/') = '\0')
        for (size_t i = 0; i < TG_COUNT(limits); i++) {
            tg_gauge gauge = {0};
            version.limit = limits[i];
            read_group(&version, folder, &gauge, &(tg_oom_count){.counted = true});
            keep_within(spare, gauge);
        }
}

tg_spare_memory tg_usage_spare_memory(void) {
    char text[8192];
    tg_procfs_read(text, sizeof text, "/proc/meminfo");
    tg_spare_memory spare = {.bytes = field(text, "MemAvailable:") * 1024,
                             .total = field(text, "MemTotal:") * 1024};
    /* The kernel takes back only cache while plenty of that is idle. Later it swaps as well. */
    int64_t idle = (field(text, "MemFree:") + field(text, "Inactive(file):") / 2) * 1024;
    spare.before_swap = field(text, "SwapTotal:") > 0 ? idle : spare.bytes;
    tg_gauge gauges[TG_GAUGE_COUNT] = {0};
    read_memory(gauges);
    keep_within(&spare, gauges[TG_GAUGE_COMMIT]);
    for (size_t i = 0; i < TG_COUNT(versions); i++)
        keep_within_groups(&spare, versions[i]);
    tg_procfs_read(text, sizeof text, "/proc/vmstat");
    spare.swapped_out = tg_procfs_field(text, "\npswpout ", 10);
    return spare;
}

static int64_t count_files(int64_t pid) {
    char path[64];
    TG_FORMAT(path, "/proc/%lld/fd", (long long)pid);
    DIR *folder = opendir(path);
    if (!folder)
        return 0;
    int64_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static int64_t soft_limit(int64_t pid, int resource) {
    struct rlimit limit;
    bool known = prlimit((pid_t)pid, resource, NULL, &limit) == 0;
    return known && limit.rlim_cur != RLIM_INFINITY ? (int64_t)limit.rlim_cur : 0;
}

int64_t tg_usage_of_process(int64_t pid, tg_gauge gauges[TG_GAUGE_COUNT]) {
    char status[4096];
    if (!tg_procfs_read(status, sizeof status, "/proc/%lld/status", (long long)pid))
        return 0;
    tg_gauge *memory = &gauges[TG_GAUGE_PROCESS_MEMORY];
    tg_gauge_keep_fuller(memory, (tg_gauge){field(status, "VmSize:") * 1024, soft_limit(pid, RLIMIT_AS)});
    tg_gauge_keep_fuller(memory, (tg_gauge){field(status, "VmData:") * 1024, soft_limit(pid, RLIMIT_DATA)});
    /* Counting is slow, and the table's size shows when the limit is too far off to matter. */
    int64_t most_files = soft_limit(pid, RLIMIT_NOFILE);
    if (most_files && field(status, "FDSize:") > most_files / 2)
        tg_gauge_keep_fuller(&gauges[TG_GAUGE_FILES], (tg_gauge){count_files(pid), most_files});
    return field(status, "RssAnon:") * 1024;
}

void tg_usage_of_disk(const char *folder, tg_gauge *gauge) {
    struct statvfs disk;
    if (statvfs(folder, &disk) != 0)
        return;
    uint64_t spare = disk.f_files && !disk.f_favail ? 0 : disk.f_bavail;
    *gauge = (tg_gauge){(int64_t)((disk.f_blocks - spare) * disk.f_frsize),
                        (int64_t)(disk.f_blocks * disk.f_frsize)};
}

void tg_usage_cpu_model(char *model, size_t size) {
    char text[512];
    tg_procfs_read(text, sizeof text, "/proc/cpuinfo");
    const char *line = strstr(text, "model name"), *name = line ? strstr(line, ": ") : NULL;
    name = name ? name + 2 : "";
    tg_text_format(model, size, "%.*s", (int)strcspn(name, "\n"), name);
}
