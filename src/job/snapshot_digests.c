#include "job/snapshot_digests.h"

#include <libdeflate.h>
#include <string.h>

/* Each watch splits a mapping in three, and a process may have 65,530. */
enum { MOST_BLOCKS = 4096 };

typedef struct {
    uint64_t address, size, digest;
    tg_pages pages;
    uint32_t edges; /* the checksum of what lies outside its pages */
} block;

/* They are sorted, and their pages do not overlap. */
static block blocks[MOST_BLOCKS];
static size_t count;

uint32_t tg_job_snapshot_checksum(uint32_t so_far, const void *bytes, uint64_t size) {
    return size ? libdeflate_crc32(so_far, bytes, (size_t)size) : so_far;
}

static uint32_t checksum_between(uint32_t so_far, uint64_t start, uint64_t end) {
    return tg_job_snapshot_checksum(so_far, (const void *)(uintptr_t)start, end - start);
}

static size_t first_that_ends_after(uint64_t address) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (blocks[middle].pages.end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void tg_snapshot_digests_forget(tg_pages pages) {
    size_t first = first_that_ends_after(pages.start), end = first;
    while (end < count && blocks[end].pages.start < pages.end)
        tg_write_watch_end(blocks[end++].pages);
    if (end > first)
        memmove(blocks + first, blocks + end, (count - end) * sizeof *blocks);
    count -= end - first;
}

uint64_t tg_job_snapshot_digest(const void *bytes, uint64_t size, int may_be_watched) {
    block now = {.address = (uintptr_t)bytes, .size = size, .pages = tg_pages_within((uintptr_t)bytes, size)};
    uint64_t middle = now.address + size / 2, end = now.address + size;
    now.edges = checksum_between(checksum_between(0, now.address, now.pages.start), now.pages.end, end);
    size_t at = first_that_ends_after(now.pages.start);
    block known =
        at < count && blocks[at].address == now.address && blocks[at].size == size ? blocks[at] : (block){0};
    if (known.size && known.edges == now.edges && tg_write_watch_is_untouched(now.pages))
        return known.digest;
    tg_snapshot_digests_forget(now.pages);
    bool is_watched = may_be_watched && count < MOST_BLOCKS && tg_write_watch_begin(now.pages);
    uint32_t half = checksum_between(0, now.address, middle);
    now.digest = (uint64_t)half << 32 | checksum_between(half, middle, end);
    /* A block that has changed will change again, and a watch would slow each write. */
    if (is_watched && (!known.size || known.digest == now.digest) &&
        tg_write_watch_is_private(now.pages.start)) {
        memmove(blocks + at + 1, blocks + at, (count++ - at) * sizeof *blocks);
        blocks[at] = now;
    } else if (is_watched) {
        tg_write_watch_end(now.pages);
    }
    return now.digest;
}
