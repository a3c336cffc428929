/* A userfaultfd in asynchronous mode protects the pages, and the kernel itself lifts the protection of one
 * that is written to. PAGEMAP_SCAN then finds those (the kernel's admin-guide/mm/pagemap.rst). */
#include "os/write_watch.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/linux/maps.h"

/* Older headers lack these. */
typedef struct {
    uint64_t api, features, ioctls;
} handshake;
typedef struct {
    uint64_t start, size;
} range;
typedef struct {
    range range;
    uint64_t mode, ioctls;
} registration;
typedef struct {
    range range;
    uint64_t mode;
} protection;
typedef struct {
    uint64_t size, flags, start, end, walk_end, found, room, most_pages;
    uint64_t inverted, required, any_of, returned;
} scan;

enum { API = 0xAA, USER_MODE_ONLY = 1, FEATURE_WP_UNPOPULATED = 1 << 13, FEATURE_WP_ASYNC = 1 << 15 };
enum { REGISTER_MODE_WP = 2, WRITEPROTECT_MODE_WP = 1, SCAN_CHECK_WPASYNC = 2, PAGE_IS_WRITTEN = 2 };
enum { PAGEMAP_FILE_OR_SHARED = 61, PAGEMAP_PRESENT = 63, ADVICE_COLLAPSE = 25 };
#define UFFDIO_API _IOWR(API, 0x3F, handshake)
#define UFFDIO_REGISTER _IOWR(API, 0, registration)
#define UFFDIO_UNREGISTER _IOR(API, 1, range)
#define UFFDIO_WRITEPROTECT _IOWR(API, 6, protection)
#define PAGEMAP_SCAN _IOWR('f', 16, scan)

static pid_t owner; /* in a fork, the descriptors would still stand for the parent's memory */
static int faults = -1, pagemap = -1;
static bool works;

tg_pages tg_pages_within(uint64_t address, uint64_t size) {
    uint64_t page = (uint64_t)getpagesize();
    uint64_t start = (address + page - 1) / page * page, end = (address + size) / page * page;
    return start < end ? (tg_pages){start, end} : (tg_pages){address, address};
}

tg_pages tg_pages_around(uint64_t address, uint64_t size) {
    uint64_t page = (uint64_t)getpagesize();
    return (tg_pages){address / page * page, (address + size + page - 1) / page * page};
}

static bool call(int file, unsigned long request, void *argument) {
    return syscall(SYS_ioctl, file, request, argument) == 0;
}

static bool protect(tg_pages pages) {
    range all = {pages.start, pages.end - pages.start};
    if (!call(faults, UFFDIO_REGISTER, &(registration){.range = all, .mode = REGISTER_MODE_WP}))
        return false;
    if (call(faults, UFFDIO_WRITEPROTECT, &(protection){all, WRITEPROTECT_MODE_WP}))
        return true;
    call(faults, UFFDIO_UNREGISTER, &all);
    return false;
}

/* The scan passes over a hole in the address space, which msync does not. */
static bool is_protected(tg_pages pages) {
    uint64_t region[3];
    scan request = {.size = sizeof request,
                    .flags = SCAN_CHECK_WPASYNC,
                    .start = pages.start,
                    .end = pages.end,
                    .found = (uintptr_t)region,
                    .room = 1,
                    .most_pages = 1,
                    .required = PAGE_IS_WRITTEN,
                    .returned = PAGE_IS_WRITTEN};
    return call(pagemap, PAGEMAP_SCAN, &request) &&
           msync((void *)(uintptr_t)pages.start, (size_t)(pages.end - pages.start), MS_ASYNC) == 0;
}

static bool sees_a_write(void) {
    size_t size = (size_t)getpagesize();
    char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return false;
    tg_pages pages = tg_pages_around((uintptr_t)page, size);
    *(volatile char *)page = 1;
    bool was_protected = protect(pages) && is_protected(pages);
    *(volatile char *)page = 2;
    bool sees = was_protected && !is_protected(pages);
    munmap(page, size);
    return sees;
}

bool tg_write_watch_is_possible(void) {
    if (owner != getpid()) {
        owner = getpid();
        faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC | USER_MODE_ONLY);
        pagemap = faults < 0 ? -1 : tg_maps_open(owner, "pagemap");
        handshake wanted = {.api = API, .features = FEATURE_WP_UNPOPULATED | FEATURE_WP_ASYNC};
        works = pagemap >= 0 && call(faults, UFFDIO_API, &wanted) && sees_a_write();
    }
    return works;
}

bool tg_write_watch_begin(tg_pages pages) {
    return tg_write_watch_is_possible() && protect(pages);
}

bool tg_write_watch_is_untouched(tg_pages pages) {
    return tg_write_watch_is_possible() && is_protected(pages);
}

void tg_write_watch_end(tg_pages pages) {
    if (tg_write_watch_is_possible())
        call(faults, UFFDIO_UNREGISTER, &(range){pages.start, pages.end - pages.start});
}

void tg_write_watch_quicken(tg_pages pages) {
    madvise((void *)(uintptr_t)pages.start, (size_t)(pages.end - pages.start), ADVICE_COLLAPSE);
}

typedef struct {
    uint64_t address;
    bool is_private;
} search;

static bool look_in(void *context, const tg_mapping *mapping) {
    search *wanted = context;
    wanted->is_private =
        wanted->address >= mapping->start && wanted->address < mapping->end && !mapping->shared;
    return wanted->address >= mapping->end;
}

/* A page of the process's own settles it, and is far quicker to ask about than its list of mappings. */
bool tg_write_watch_is_private(uint64_t address) {
    uint64_t entry = 0;
    search wanted = {address, false};
    if (!tg_write_watch_is_possible())
        return false;
    if (pread(pagemap, &entry, sizeof entry, (off_t)(address / (uint64_t)getpagesize() * sizeof entry)) > 0 &&
        (entry >> PAGEMAP_PRESENT & 1) && !(entry >> PAGEMAP_FILE_OR_SHARED & 1))
        return true;
    tg_maps_visit(owner, look_in, &wanted);
    return wanted.is_private;
}
