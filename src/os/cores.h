/* The machine's logical CPUs, numbered as the system numbers them (on Windows, 64 to a processor group), and
 * the physical cores that they belong to. A core goes by the number of its first logical CPU, which stays the
 * same from one boot to the next. All of this is plain data. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

enum { TG_CPUS_MAX = 1024 };

/* All zero is the empty set. */
typedef struct {
    uint64_t bits[TG_CPUS_MAX / 64];
} tg_cpus;

typedef enum {
    TG_CORE_PLAIN, /* the machine has only one kind */
    TG_CORE_PERFORMANCE,
    TG_CORE_EFFICIENCY,
} tg_core_kind;

typedef struct {
    tg_cpus online;
    tg_cpus allowed; /* those of them that the calling thread may use */
    struct {
        int16_t core, package;
        tg_core_kind kind;
    } cpus[TG_CPUS_MAX]; /* where the system does not say, a CPU is a core of its own */
} tg_cores;

/* Reads the machine's layout. On Linux, TRAINGUARD_SYSFS names a folder to read in place of /sys. */
void tg_cores_read(tg_cores *cores);
/* Keeps the calling thread on that logical CPU. It is there when this returns. */
bool tg_cores_pin(int cpu, tg_error *error);
/* The logical CPU that the calling thread is on, or -1. */
int tg_cores_current(void);

/* Tells of each of a process's threads that is running now, and of its CPU. The first thread is always looked
 * at; of the others, one in `stride`, which `turn` rotates. Returns how many threads there are. Can block.
 * Windows does not say where another process's thread is, so there this tells of none. */
int tg_cores_find_threads(int64_t pid, unsigned stride, unsigned turn,
                          void (*visit)(void *context, int64_t thread, int cpu, bool is_first),
                          void *context);

/* The online CPUs of the core that `cpu` belongs to, itself included. */
tg_cpus tg_cores_siblings(const tg_cores *cores, int cpu);
/* How many physical cores have a CPU in the set. */
int tg_cores_count(const tg_cores *cores, const tg_cpus *cpus);
/* "core 4 (CPUs 4-5, performance)", or just "core 4" */
void tg_cores_describe(tg_text *text, const tg_cores *cores, int cpu);

/* A number that is out of range is in no set. */
bool tg_cpus_has(const tg_cpus *cpus, int cpu);
void tg_cpus_add(tg_cpus *cpus, int cpu);
void tg_cpus_add_all(tg_cpus *cpus, const tg_cpus *others);
tg_cpus tg_cpus_without(const tg_cpus *cpus, const tg_cpus *others);
int tg_cpus_count(const tg_cpus *cpus);
/* The lowest member above `cpu`, or -1. Start from -1. */
int tg_cpus_next(const tg_cpus *cpus, int cpu);
/* These read and write a set in the form "0-3,8", as taskset does. A list that cannot be read gives the empty
 * set. */
bool tg_cpus_parse(tg_cpus *cpus, const char *list);
void tg_cpus_write(tg_text *text, const tg_cpus *cpus);
