#include "os/memory.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "os/linux/maps.h"
#include "os/process.h"

size_t tg_memory_read_some(int64_t pid, uint64_t address, void *buffer, size_t size) {
    struct iovec here = {buffer, size}, there = {(void *)(uintptr_t)address, size};
    ssize_t got = process_vm_readv((pid_t)pid, &here, 1, &there, 1, 0);
    if (got < 0 && (errno == EPERM || errno == ENOSYS)) { /* some containers filter that call */
        int file = tg_maps_open(pid, "mem");
        if (file < 0)
            return 0;
        got = pread(file, buffer, size, (off_t)address);
        close(file);
    }
    return got > 0 ? (size_t)got : 0;
}

bool tg_memory_read(int64_t pid, uint64_t address, void *buffer, size_t size) {
    return tg_memory_read_some(pid, address, buffer, size) == size;
}

typedef struct {
    uint64_t address;
    tg_location *location;
} search;

static bool locate_in(void *context, const tg_mapping *mapping) {
    search *wanted = context;
    if (wanted->address >= mapping->end)
        return true;
    if (wanted->address >= mapping->start && mapping->path[0]) {
        size_t size = strlen(mapping->path) + 1, room = sizeof wanted->location->module;
        size_t cut = size > room ? size - room : 0;
        memcpy(wanted->location->module, mapping->path + cut, size - cut);
        wanted->location->offset = wanted->address - mapping->base;
    }
    return false;
}

bool tg_memory_locate(int64_t pid, uint64_t address, tg_location *location) {
    *location = (tg_location){0};
    tg_maps_visit(pid, locate_in, &(search){address, location});
    return location->module[0] != '\0';
}

void *tg_memory_find_symbol(const char *name) {
    return dlsym(RTLD_DEFAULT, name);
}

uint32_t tg_memory_thread_id_offset(void) {
    /* No C library publishes the place, so look for our own number. The first words are skipped: they hold
     * flags, which a container's small numbers could match. */
    int32_t words[256];
    size_t size = tg_memory_read_some(getpid(), (uintptr_t)pthread_self(), words, sizeof words);
    int64_t thread = tg_process_thread_id();
    for (uint32_t i = 12; i < size / sizeof *words; i++)
        if (words[i] == thread)
            return i * sizeof *words;
    return 0;
}
