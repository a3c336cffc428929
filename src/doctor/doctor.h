/* Tests of the install, the CPU, the RAM and the GPUs. Each adds plain-data checks to a checkup that the
 * caller owns. Whatever can crash or hang runs in a child of this program, so a call blocks for about its
 * budget, and any thread may make it. A request's pointers are the caller's, and last for the call. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum { TG_PART_INSTALL, TG_PART_CPU, TG_PART_RAM, TG_PART_GPU, TG_PART_COUNT } tg_part;

/* From the best to the worst. */
typedef enum {
    TG_CHECK_NOTE, /* worth knowing, and no test: there is no NVIDIA GPU, say */
    TG_CHECK_PASSED,
    TG_CHECK_WARNING,
    TG_CHECK_NOT_RUN, /* it should have run and could not, which is no pass */
    TG_CHECK_FAILED,
} tg_check_result;

enum { TG_CHECK_CPUS = 8, TG_CHECKUP_MAX = 128 };

/* Text is clean (base/text.h), and empty where there is none. */
typedef struct {
    tg_part part; /* that is at fault: the RAM test can blame the CPU */
    tg_check_result result;
    char name[24];           /* stable, for scripts: "cores", "patterns", "driver" */
    char subject[200];       /* the CPU's model; a GPU's number, model and UUID; a Python's path */
    char summary[400];       /* one line: what went wrong, or what was tested and for how long */
    char evidence[800];      /* a line for each observation, each ending in '\n' */
    char advice[400];        /* one line */
    double seconds;          /* of testing */
    uint64_t bytes;          /* of memory covered */
    int errors;              /* wrong results, crashes and hangs */
    int cpu_count;           /* above 0 only where the errors follow one physical core */
    int cpus[TG_CHECK_CPUS]; /* that core's logical CPUs */
} tg_check;

/* About 250 KB, so keep it off the stack. Zero it first. Once it is full, worse checks displace better. */
typedef struct {
    int count;
    tg_check checks[TG_CHECKUP_MAX];
} tg_checkup;

/* Zero is the default of every field but `seconds`. */
typedef struct {
    double seconds;  /* the budget; following an error up can take a few more */
    const int *cpus; /* CPU: test only the physical cores of these logical CPUs */
    int cpu_count;
    uint64_t most_bytes;     /* RAM and GPU: cover no more than this */
    bool even_if_busy;       /* GPU: test one that another job is using */
    const char *python;      /* install: by default `python` or `python3` on the PATH */
    const char *layer;       /* install: the folder that holds our Python package */
    const char *folder;      /* whose disk matters; by default the working folder */
    const atomic_int *stops; /* once this is above 0, the test ends as not run */
    void (*progress)(void *context, const char *doing);
    void *context;
} tg_doctor_request;

/* A few milliseconds: no Python, no stress, no child and no NVML. Adds a check only for something that is
 * really wrong. */
void tg_doctor_instant(const tg_doctor_request *request, tg_checkup *checkup);
/* Of the GPUs, it tests those that CUDA_VISIBLE_DEVICES leaves.
 *
 * For tests, TRAINGUARD_DOCTOR_FAULT=KIND or KIND@CPU corrupts the data under test, or crashes or hangs the
 * child: `hashing@1`, `cpu-crash@1`, `ram-cell` and `gpu-memory` are some (docs/development.md). */
void tg_doctor_test(tg_part part, const tg_doctor_request *request, tg_checkup *checkup);

/* NULL for an empty checkup. Of equals, the first. */
const tg_check *tg_checkup_worst(const tg_checkup *checkup);
/* "CPU" */
const char *tg_part_title(tg_part part);
/* These return the names that `doctor --json` uses: "cpu", "not-run". */
const char *tg_part_name(tg_part part);
const char *tg_check_result_name(tg_check_result result);
