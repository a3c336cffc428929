/* Stands in for NVML, with one GPU of 16,000 MB. Every call reads its state afresh from the file that
 * FAKE_NVML names, as "name=number" words, so that a test's job can change it. A reading that the file leaves
 * out is not supported. With -DWITH_NVML_H and NVIDIA's header, the compiler checks the types against it. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

#ifdef WITH_NVML_H
#include <nvml.h>
#else
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
typedef int nvmlReturn_t, nvmlMemoryErrorType_t, nvmlEccCounterType_t, nvmlTemperatureSensors_t;
typedef void *nvmlDevice_t, *nvmlEventSet_t;
typedef struct {
    unsigned long long total, free, used;
} nvmlMemory_t;
typedef struct {
    unsigned pid;
    unsigned long long usedGpuMemory;
    unsigned gpuInstanceId, computeInstanceId;
} nvmlProcessInfo_t;
typedef struct {
    nvmlDevice_t device;
    unsigned long long eventType, eventData;
    unsigned gpuInstanceId, computeInstanceId;
} nvmlEventData_t;
typedef struct {
    unsigned gpu, memory;
} nvmlUtilization_t;
enum { NVML_SUCCESS = 0, NVML_ERROR_NOT_SUPPORTED = 3, NVML_ERROR_TIMEOUT = 10, NVML_ERROR_GPU_IS_LOST = 15 };
enum { NVML_MEMORY_ERROR_TYPE_UNCORRECTED = 1, NVML_VOLATILE_ECC = 0, NVML_TEMPERATURE_GPU = 0 };
enum { nvmlEventTypeXidCriticalError = 8 };
#endif

static const unsigned long long megabyte = 1000000;
static int the_device;
static unsigned long long registered;

/* -1 when the file does not have it. */
static long long state(const char *name) {
    char text[512] = "";
    const char *path = getenv("FAKE_NVML");
    FILE *file = path ? fopen(path, "r") : NULL;
    if (file) {
        text[fread(text, 1, sizeof text - 1, file)] = '\0';
        fclose(file);
    }
    const char *at = strstr(text, name);
    return at ? strtoll(at + strlen(name), NULL, 0) : -1;
}

static nvmlReturn_t answer(const char *name, unsigned long long *value) {
    long long number = state(name);
    *value = (unsigned long long)number;
    return number < 0 ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

TG_EXPORT nvmlReturn_t nvmlInit_v2(void) {
    return NVML_SUCCESS;
}

TG_EXPORT nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size) {
    snprintf(version, size, "999.01");
    return NVML_SUCCESS;
}

TG_EXPORT nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    *count = 1;
    return NVML_SUCCESS;
}

TG_EXPORT nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
    (void)device;
    unsigned long long traffic;
    nvmlReturn_t result = answer("traffic=", &traffic);
    *rates = (nvmlUtilization_t){state("load=") < 0 ? 100 : (unsigned)state("load="), (unsigned)traffic};
    return result;
}

TG_EXPORT nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    *device = (nvmlDevice_t)&the_device;
    return index == 0 ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

TG_EXPORT nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size) {
    (void)device;
    snprintf(name, size, "Fake GPU");
    return NVML_SUCCESS;
}

TG_EXPORT nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    (void)device;
    if (state("crash=") > 0)
        _Exit(1);
    /* Opening a FIFO that nobody writes to blocks, as a wedged driver does. */
    if (state("wedge=") > 0)
        (void)!fopen("wedge", "r");
    if (state("lost=") > 0)
        return NVML_ERROR_GPU_IS_LOST;
    nvmlReturn_t result = answer("used=", &memory->used);
    memory->used *= megabyte;
    memory->total = 16000 * megabyte;
    memory->free = memory->total - memory->used;
    return result;
}

TG_EXPORT nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                               nvmlProcessInfo_t *processes) {
    (void)device;
    long long pid = state("pid=");
    *count = pid > 0;
    processes[0] = (nvmlProcessInfo_t){.pid = (unsigned)pid,
                                       .usedGpuMemory = (unsigned long long)state("used=") * megabyte};
    return NVML_SUCCESS;
}

TG_EXPORT nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type,
                                                   nvmlEccCounterType_t counter, unsigned long long *count) {
    (void)device;
    bool is_right = type == NVML_MEMORY_ERROR_TYPE_UNCORRECTED && counter == NVML_VOLATILE_ECC;
    return is_right ? answer("ecc=", count) : NVML_ERROR_NOT_SUPPORTED;
}

TG_EXPORT nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor,
                                                unsigned *celsius) {
    (void)device;
    unsigned long long value;
    nvmlReturn_t result = answer("celsius=", &value);
    *celsius = (unsigned)value;
    return sensor == NVML_TEMPERATURE_GPU ? result : NVML_ERROR_NOT_SUPPORTED;
}

TG_EXPORT nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
                                                                 unsigned long long *reasons) {
    (void)device;
    return answer("slowdown=", reasons);
}

TG_EXPORT nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size) {
    (void)device;
    snprintf(uuid, size, "GPU-00112233-4455-6677-8899-aabbccddeeff");
    return NVML_SUCCESS;
}

TG_EXPORT nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                                nvmlProcessInfo_t *processes) {
    (void)device;
    *count = state("drawing=") > 0;
    processes[0] = (nvmlProcessInfo_t){.pid = (unsigned)state("drawing=")};
    return NVML_SUCCESS;
}

TG_EXPORT nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned *lanes) {
    (void)device;
    *lanes = (unsigned)state("lanes=");
    return state("lanes=") < 0 ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

TG_EXPORT nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned *lanes) {
    (void)device;
    *lanes = 16;
    return NVML_SUCCESS;
}

TG_EXPORT nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected,
                                                 unsigned *uncorrected, unsigned *pending, unsigned *failed) {
    (void)device;
    *corrected = *uncorrected = *pending = 0;
    *failed = state("unrepaired=") > 0;
    return NVML_SUCCESS;
}

TG_EXPORT nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) {
    *set = (nvmlEventSet_t)&registered;
    return NVML_SUCCESS;
}

TG_EXPORT nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types,
                                                nvmlEventSet_t set) {
    (void)device, (void)set;
    registered = types;
    return NVML_SUCCESS;
}

TG_EXPORT nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event,
                                           unsigned milliseconds) {
    (void)set, (void)milliseconds;
    static long long reported = -1;
    long long xid = state("xid=");
    FILE *mark = fopen("sampled", "w"); /* this call ends a sample, and the test's job waits for the first */
    if (mark)
        fclose(mark);
    if (xid < 0 || xid == reported || !(registered & nvmlEventTypeXidCriticalError))
        return NVML_ERROR_TIMEOUT;
    reported = xid;
    *event = (nvmlEventData_t){.device = (nvmlDevice_t)&the_device,
                               .eventType = nvmlEventTypeXidCriticalError,
                               .eventData = (unsigned long long)xid};
    return NVML_SUCCESS;
}
