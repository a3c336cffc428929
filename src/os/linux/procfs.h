/* Reading /proc, for the files of this folder alone. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/compiler.h"

/* These are the names of a hand-over's processes (os/handover.h). The relay's ends in its proxy's number, and
 * that proxy counts as its parent, so that the standby is found below the process that started its work. */
#define TG_PROXY_NAME "tg-proxy"
#define TG_RELAY_NAME "tg-for-"
#define TG_WAITING_NAME "tg-standby"

typedef struct {
    char name[32];
    char state;
    int64_t parent;
    int threads;
    bool is_bare_fork;  /* it has not run exec since its fork */
    uint64_t cpu_ticks; /* its own and its reaped children's */
    uint64_t start;
    int core;        /* where it last ran */
    int wait_status; /* of a zombie */
} tg_procfs_status;

/* Reads a small file whole, as text. */
bool tg_procfs_read(char *buffer, size_t size, const char *format, ...) TG_PRINTF(3, 4);
/* Reads the status of a process, or of one of its threads when `thread` is not 0. */
bool tg_procfs_read_status(int64_t pid, int64_t thread, tg_procfs_status *status);
/* The number after `label` in `text`, or 0. */
uint64_t tg_procfs_field(const char *text, const char *label, int base);
