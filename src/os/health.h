/* What the system says of its own hardware and settings. None of it needs root or starts a driver. On Linux,
 * TRAINGUARD_SYSFS names a folder to read in place of /sys. Text is not cleaned. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zero or empty where unknown. */
typedef struct {
    char name[96], vendor[16];
    int family, model;
    uint32_t microcode;
} tg_cpu_identity;

/* What ECC memory has counted since the machine started. */
typedef struct {
    bool counted;
    int64_t corrected, uncorrected;
} tg_memory_errors;

enum { TG_NO_SUCH_SETTING = -1 };

/* Each is TG_NO_SUCH_SETTING on a system that has no such thing. */
typedef struct {
    int64_t open_files, most_open_files; /* the limit, and how far a process may raise it */
    int64_t page_file_bytes;
    int64_t display_timeout; /* in seconds; 0 when it is turned off */
} tg_system_settings;

/* Empty where unknown. An upgrade makes them differ until the next boot. */
typedef struct {
    char running[32], installed[32];
} tg_driver_versions;

tg_cpu_identity tg_health_cpu(void);
tg_memory_errors tg_health_memory_errors(void);
tg_system_settings tg_health_settings(void);
/* Reads the versions of NVIDIA's driver. */
tg_driver_versions tg_health_driver_versions(void);
/* Whether or not it has a driver. */
bool tg_health_has_nvidia_card(void);
