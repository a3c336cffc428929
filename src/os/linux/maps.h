/* /proc/PID/maps, for the files of this folder alone. Safe in a signal handler, and light on the stack. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t start, end;
    uint64_t base;  /* where its module is loaded */
    uint64_t inode; /* 0 for memory that is the process's alone */
    bool executable, shared;
    const char *path; /* empty for plain memory; valid during the visit */
} tg_mapping;

/* Opens /proc/PID/NAME for reading, or returns -1. */
int tg_maps_open(int64_t pid, const char *name);
/* Visits each mapping, lowest first, until `visit` returns false. */
void tg_maps_visit(int64_t pid, bool (*visit)(void *context, const tg_mapping *mapping), void *context);
