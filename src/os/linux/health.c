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

static int64_t read_number(const char *folder, const char *device, const char *name) {
    char text[32];
    tg_procfs_read(text, sizeof text, "%s/%s/%s/%s", sysfs(), folder, device, name);
    return strtoll(text, NULL, 0);
}

static void list_devices(const char *folder, bool (*visit)(void *context, const char *name), void *context) {
    char path[TG_PATH_MAX];
    if (tg_path_join(path, sysfs(), folder, NULL))
        tg_folder_list(path, visit, context, NULL);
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

static const char controllers[] = "devices/system/edac/mc";

static bool add_controller(void *context, const char *name) {
    tg_memory_errors *errors = context;
    if (strncmp(name, "mc", 2) == 0) {
        errors->counted = true;
        errors->corrected += read_number(controllers, name, "ce_count");
        errors->uncorrected += read_number(controllers, name, "ue_count");
    }
    return true;
}

tg_memory_errors tg_health_memory_errors(void) {
    tg_memory_errors errors = {0};
    list_devices(controllers, add_controller, &errors);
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

static const char pci[] = "bus/pci/devices";

static bool look_for_card(void *context, const char *name) {
    enum { NVIDIA = 0x10de, DISPLAY_CLASS = 3 };
    bool *found = context;
    *found =
        read_number(pci, name, "vendor") == NVIDIA && read_number(pci, name, "class") >> 16 == DISPLAY_CLASS;
    return !*found;
}

bool tg_health_has_nvidia_card(void) {
    bool found = false;
    list_devices(pci, look_for_card, &found);
    return found;
}
