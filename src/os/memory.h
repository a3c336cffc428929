/* The memory of a process, this one included. A bad address is a failed call, never a fault. All but the
 * last two are safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    char module[256]; /* the path of the program or library; the end of it, when it is longer */
    uint64_t offset;  /* from where the module is loaded */
} tg_location;

/* Returns how many bytes it read: fewer than `size` when the rest is not mapped. */
size_t tg_memory_read_some(int64_t pid, uint64_t address, void *buffer, size_t size);
bool tg_memory_read(int64_t pid, uint64_t address, void *buffer, size_t size);
/* False when `address` is in no module. */
bool tg_memory_locate(int64_t pid, uint64_t address, tg_location *location);

/* The address of something that this process's program or its Python exports, or NULL. */
void *tg_memory_find_symbol(const char *name);
/* Where a thread's handle is an address: how far past it the system's 32-bit number for that thread is kept,
 * in this process and its forks. Otherwise 0. */
uint32_t tg_memory_thread_id_offset(void);
