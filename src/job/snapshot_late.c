#include "job/snapshot_late.h"

#include <stdlib.h>
#include <string.h>

#include "formats/bytes.h"
#include "formats/values.h"
#include "job/snapshot_digests.h"
#include "job/snapshot_gpu.h"
#include "os/memory.h"
#include "os/parallel.h"
#include "os/process.h"

/* Less than the first two is as quick to copy as to watch. */
enum { LEAST_STORAGE = 32 << 10, LEAST_IN_ALL = 4 << 20, PIECE = 1 << 20, MOST_WATCHES = 4096 };

typedef struct {
    tg_pages from;
    uint8_t *to;
} piece;

static struct {
    piece *pieces; /* NULL unless a copy has begun */
    size_t count;
    tg_pages watches[MOST_WATCHES];
    size_t watch_count;
    int64_t pid;   /* that began the last copy */
    bool is_first; /* of that process */
    int threads;
    tg_thread thread; /* it copies, and after the first copy it quickens the watches */
    void (*on_end)(bool is_whole);
    _Atomic size_t next, left;
    atomic_bool is_spoilt, has_ended;
} late;

static void end_watches(void) {
    for (size_t at = 0; at < late.watch_count; at++)
        tg_write_watch_end(late.watches[at]);
}

static void quicken_watches(void *unused) {
    (void)unused;
    for (size_t at = 0; at < late.watch_count; at++)
        tg_write_watch_quicken(late.watches[at]);
}

static void copy_pieces(void *unused) {
    (void)unused;
    for (size_t at; (at = atomic_fetch_add(&late.next, 1)) < late.count;) {
        const piece *one = &late.pieces[at];
        if (!tg_memory_read(late.pid, one->from.start, one->to, (size_t)(one->from.end - one->from.start)) ||
            !tg_write_watch_is_untouched(one->from) || !tg_write_watch_is_private(one->from.start))
            late.is_spoilt = true;
        if (atomic_fetch_sub(&late.left, 1) == 1) {
            late.on_end(!late.is_spoilt);
            end_watches();
            late.has_ended = true;
        }
    }
}

static void copy_on_threads(void *unused) {
    tg_parallel_run(late.threads, copy_pieces, unused);
}

static bool can_wait(const tg_snapshot_source *source) {
    return source->lane == TG_LANE_HOST && source->element != TG_ELEMENT_OTHER &&
           source->size >= LEAST_STORAGE;
}

/* What shares a page with other memory is copied at once. */
static void add_pieces(const tg_snapshot_source *source, uint8_t *to) {
    tg_pages pages = tg_pages_within(source->address, source->size);
    const uint8_t *from = (const uint8_t *)(uintptr_t)source->address;
    size_t tail = (size_t)(pages.end - source->address);
    memcpy(to, from, (size_t)(pages.start - source->address));
    memcpy(to + tail, from + tail, (size_t)source->size - tail);
    for (uint64_t start = pages.start; start < pages.end; start += PIECE)
        late.pieces[late.count++] =
            (piece){{start, tg_bytes_least(start + PIECE, pages.end)}, to + (start - source->address)};
}

static int by_address(const void *first, const void *second) {
    uint64_t one = ((const tg_pages *)first)->start, other = ((const tg_pages *)second)->start;
    return (one > other) - (one < other);
}

/* Neighbours share a watch, since each costs two system calls. */
static bool begin_watches(size_t count) {
    qsort(late.watches, count, sizeof *late.watches, by_address);
    for (size_t at = 0; at < count;) {
        tg_pages pages = late.watches[at++];
        for (; at < count && late.watches[at].start <= pages.end; at++)
            pages.end = late.watches[at].end > pages.end ? late.watches[at].end : pages.end;
        tg_snapshot_digests_forget(pages);
        if (!tg_write_watch_begin(pages))
            return false;
        late.watches[late.watch_count++] = pages;
    }
    return true;
}

/* Puts the sources that can wait in another lane of `early`. */
static bool divide(const tg_snapshot_image *image, tg_snapshot_source *early, uint64_t most_bytes) {
    uint64_t bytes = 0;
    size_t count = late.count = 0;
    for (uint32_t at = 0; at < image->header.count && count < MOST_WATCHES; at++) {
        if (!can_wait(&early[at]) || early[at].size > most_bytes - bytes)
            continue;
        bytes += early[at].size;
        early[at].lane = TG_LANE_OTHER;
        late.watches[count++] = tg_pages_around(early[at].address, early[at].size);
        add_pieces(&early[at], image->bytes + image->storages[at].offset);
    }
    return bytes >= LEAST_IN_ALL && late.count && begin_watches(count);
}

bool tg_snapshot_late_begin(const tg_snapshot_image *image, const tg_snapshot_source *sources,
                            uint64_t most_bytes, int threads, void (*on_end)(bool is_whole)) {
    size_t count = image->header.count;
    if (tg_bytes_least(most_bytes, image->header.size) < LEAST_IN_ALL || !tg_write_watch_is_possible())
        return false;
    if ((late.is_first = late.pid != tg_job_progress()->process.pid))
        late.thread = (tg_thread){0};
    tg_thread_join(&late.thread);
    late.watch_count = 0;
    tg_snapshot_source *early = malloc(count * sizeof *early);
    late.pieces = malloc((count + (size_t)(image->header.size / PIECE)) * sizeof *late.pieces);
    bool ok =
        early && late.pieces && divide(image, memcpy(early, sources, count * sizeof *early), most_bytes);
    if (ok) {
        tg_snapshot_image_fill(image, early, tg_parallel_cores());
        late.pid = tg_job_progress()->process.pid;
        late.threads = threads;
        late.on_end = on_end;
        late.next = 0;
        late.left = late.count;
        late.is_spoilt = late.has_ended = false;
        tg_thread_start(&late.thread, copy_on_threads, NULL);
    } else {
        end_watches();
        free(late.pieces);
        late.pieces = NULL;
    }
    free(early);
    return ok;
}

bool tg_snapshot_late_is_copying(void) {
    return late.pieces && !late.has_ended;
}

bool tg_snapshot_late_finish(void) {
    if (!late.pieces)
        return true;
    copy_pieces(NULL);
    tg_thread_join(&late.thread);
    free(late.pieces);
    late.pieces = NULL;
    if (late.is_first && !late.is_spoilt)
        tg_thread_start(&late.thread, quicken_watches, NULL);
    return !late.is_spoilt;
}
