#include "os/health.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/text.h"
#include "os/file.h"
#include "os/linux/procfs.h"
#include "os/places.h"
#include "os/usage.h"

static const char *sysfs(void) {
    const char *root = getenv("TRAINGUARD_SYSFS");
    return root && root[0] ? root : "/sys";
}

static int64_t read_number(const char *device, const char *name) {
    char text[32];
    tg_procfs_read(text, sizeof text, "%s/%s", device, name);
    return strtoll(text, NULL, 0);
}

tg_cpu_identity tg_health_cpu(void) {
    char text[512];
    tg_procfs_read(text, sizeof text, "/proc/cpuinfo");
    tg_cpu_identity cpu = {.family = (int)tg_procfs_field(text, "\ncpu family\t:", 10),
                           .model = (int)tg_procfs_field(text, "\nmodel\t\t:", 10),
                           .microcode = (uint32_t)tg_procfs_field(text, "\nmicrocode\t:", 16)};
    const char *line = strstr(text, "\nvendor_id\t: "), *vendor = line ? strchr(line, ' ') + 1 : "";
    TG_FORMAT(cpu.vendor, "%.*s", (int)strcspn(vendor, "\n"), vendor);
    tg_usage_cpu_model(cpu.name, sizeof cpu.name);
    return cpu;
}

tg_memory_errors tg_health_memory_errors(void) {
    tg_memory_errors errors = {0};
    char folder[TG_PATH_MAX];
    TG_FORMAT(folder, "%s/devices/system/edac/mc", sysfs());
    TG_EACH_ENTRY (controller, folder)
        if (tg_text_starts_with(controller.name, "mc")) {
            errors.counted = true;
            errors.corrected += read_number(controller.path, "ce_count");
            errors.uncorrected += read_number(controller.path, "ue_count");
        }
    return errors;
}

static int64_t limit_of(rlim_t limit) {
    return limit == RLIM_INFINITY ? TG_NO_SUCH_SETTING : (int64_t)limit;
}

tg_system_settings tg_health_settings(void) {
    struct rlimit files = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    return (tg_system_settings){.open_files = limit_of(files.rlim_cur),
                                .most_open_files = limit_of(files.rlim_max),
                                .page_file_bytes = TG_NO_SUCH_SETTING,
                                .display_timeout = TG_NO_SUCH_SETTING};
}

/* The library's link leads to a file that is named after its version. Loading it would take longer. */
tg_driver_versions tg_health_driver_versions(void) {
    static const char *const folders[] = {"/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu",
                                          "/usr/lib64", "/usr/lib"};
    static const char stem[] = "/libnvidia-ml.so.";
    tg_driver_versions versions = {0};
    tg_procfs_read(versions.running, sizeof versions.running, "%s/module/nvidia/version", sysfs());
    versions.running[strcspn(versions.running, "\n")] = '\0';
    for (size_t i = 0; i < TG_COUNT(folders) && versions.running[0] && !versions.installed[0]; i++) {
        char link[TG_PATH_MAX], path[TG_PATH_MAX];
        TG_FORMAT(link, "%s/%s", folders[i], tg_places_nvml);
        const char *name = realpath(link, path) ? strstr(path, stem) : NULL;
        if (name && strchr(name + strlen(stem), '.'))
            TG_FORMAT(versions.installed, "%s", name + strlen(stem));
    }
    return versions;
}

bool tg_health_has_nvidia_card(void) {
    enum { NVIDIA = 0x10de, DISPLAY_CLASS = 3 };
    char folder[TG_PATH_MAX];
    bool found = false;
    TG_FORMAT(folder, "%s/bus/pci/devices", sysfs());
    TG_EACH_ENTRY (device, folder)
        found = found || (read_number(device.path, "vendor") == NVIDIA &&
                          read_number(device.path, "class") >> 16 == DISPLAY_CLASS);
    return found;
}
