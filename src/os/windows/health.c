#include "os/health.h"

#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>

#include "os/usage.h"

static const char processor[] = "HARDWARE\\DESCRIPTION\\System\\CentralProcessor\\0";
static const char graphics[] = "SYSTEM\\CurrentControlSet\\Control\\GraphicsDrivers";

/* Leaves `value` as it is when the registry has none. */
static void read_value(const char *key, const char *name, DWORD type, void *value, DWORD size) {
    BYTE found[128];
    DWORD length = sizeof found;
    if (RegGetValueA(HKEY_LOCAL_MACHINE, key, name, type, NULL, found, &length) == ERROR_SUCCESS &&
        length <= size)
        memcpy(value, found, length);
}

static int number_after(const char *text, const char *label) {
    const char *at = strstr(text, label);
    return at ? (int)strtol(at + strlen(label), NULL, 10) : 0;
}

tg_cpu_identity tg_health_cpu(void) {
    tg_cpu_identity cpu = {0};
    char identifier[128] = ""; /* "Intel64 Family 6 Model 183 Stepping 1" */
    uint32_t revision[2] = {0};
    tg_usage_cpu_model(cpu.name, sizeof cpu.name);
    read_value(processor, "VendorIdentifier", RRF_RT_REG_SZ, cpu.vendor, sizeof cpu.vendor);
    read_value(processor, "Identifier", RRF_RT_REG_SZ, identifier, sizeof identifier);
    read_value(processor, "Update Revision", RRF_RT_REG_BINARY, revision, sizeof revision);
    cpu.family = number_after(identifier, "Family ");
    cpu.model = number_after(identifier, "Model ");
    /* Intel's is the upper half of eight bytes, or all of four in newer releases of Windows. */
    cpu.microcode = revision[1] ? revision[1] : revision[0];
    return cpu;
}

/* Windows keeps no count, but logs each error. */
tg_memory_errors tg_health_memory_errors(void) {
    return (tg_memory_errors){0};
}

tg_system_settings tg_health_settings(void) {
    DWORD level = 3, delay = 2; /* the defaults, which the registry leaves out */
    read_value(graphics, "TdrLevel", RRF_RT_REG_DWORD, &level, sizeof level);
    read_value(graphics, "TdrDelay", RRF_RT_REG_DWORD, &delay, sizeof delay);
    tg_system_settings settings = {.open_files = TG_NO_SUCH_SETTING,
                                   .most_open_files = TG_NO_SUCH_SETTING,
                                   .page_file_bytes = TG_NO_SUCH_SETTING,
                                   .display_timeout = level ? delay : 0};
    /* The commit limit is the RAM and the page files together. */
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    if (GlobalMemoryStatusEx(&memory))
        settings.page_file_bytes = memory.ullTotalPageFile > memory.ullTotalPhys
                                       ? (int64_t)(memory.ullTotalPageFile - memory.ullTotalPhys)
                                       : 0;
    return settings;
}

/* Here the installer replaces the running driver too. */
tg_driver_versions tg_health_driver_versions(void) {
    return (tg_driver_versions){0};
}

bool tg_health_has_nvidia_card(void) {
    DISPLAY_DEVICEW device = {.cb = sizeof device};
    for (DWORD i = 0; EnumDisplayDevicesW(NULL, i, &device, 0); i++)
        if (wcsstr(device.DeviceID, L"VEN_10DE"))
            return true;
    return false;
}
