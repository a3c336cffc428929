/* A named section of the paging file, which ends with its last handle. */
#include "os/shared_memory.h"

#include <stdatomic.h>

#include "base/text.h"
#include "os/clock.h"
#include "os/error.h"
#include "os/windows/handle.h"

/* A view that is longer than the section is refused. */
static bool map(tg_shared_memory *memory, HANDLE section) {
    memory->handle = (tg_file)section;
    memory->data = section ? MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, memory->size) : NULL;
    if (!memory->data)
        tg_file_close(&memory->handle);
    return memory->data != NULL;
}

bool tg_shared_memory_create(tg_shared_memory *memory, size_t size, tg_error *error) {
    static atomic_uint serial;
    *memory = (tg_shared_memory){.size = size};
    /* With the time, since process numbers come round soon and a run's journal keeps this name. */
    TG_FORMAT(memory->name, "Local\\trainguard-%lu-%.0f-%u", GetCurrentProcessId(), tg_clock_wall() * 1e3,
              atomic_fetch_add(&serial, 1));
    return map(memory, CreateFileMappingA(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE,
                                          (DWORD)((uint64_t)size >> 32), (DWORD)size, memory->name)) ||
           tg_os_fail(error, "cannot make shared memory");
}

bool tg_shared_memory_open(tg_shared_memory *memory, const char *name, size_t size, tg_error *error) {
    *memory = (tg_shared_memory){.size = size};
    return map(memory, OpenFileMappingA(FILE_MAP_WRITE, FALSE, name)) ||
           tg_os_fail(error, "cannot open %s", name);
}

void tg_shared_memory_close(tg_shared_memory *memory) {
    if (!memory->data)
        return;
    UnmapViewOfFile(memory->data);
    memory->data = NULL;
    tg_file_close(&memory->handle);
}

/* A section is committed when it is made. */
bool tg_shared_memory_reserve(const tg_shared_memory *memory, tg_error *error) {
    (void)memory, (void)error;
    return true;
}

void tg_shared_memory_keep_from_forks(const tg_shared_memory *memory) {
    (void)memory;
}

/* For pages that are not locked, this is the call's documented effect. */
void tg_shared_memory_forget(const tg_shared_memory *memory, size_t offset, size_t size) {
    VirtualUnlock((char *)memory->data + offset, size);
}
