#include "snapshot/work.h"

#include <libdeflate.h>
#include <string.h>

#include "formats/bytes.h"
#include "formats/result.h"
#include "formats/storages.h"
#include "os/clock.h"
#include "os/parallel.h"
#include "snapshot/file.h"
#include "snapshot/image.h"
#include "store/room.h"

/* A block is still in the cache when it is read for the second time. */
enum { PAGE = 4096, BLOCK = 16 << 10, WINDOW = 4 << 20, WRITEBACK = 64 << 20 };

typedef struct {
    uint32_t crc, values;
} finding;

typedef struct {
    tg_shared_memory memory;
    uint64_t base; /* where the image starts in it */
    tg_snapshot_image image;
    finding *findings; /* one for each storage */
    _Atomic uint32_t next;
} reading;

/* Call after passing over a stretch that is no longer than a window. */
static void forget_behind(const tg_shared_memory *memory, uint64_t offset, uint64_t size) {
    if ((offset + size) / WINDOW > offset / WINDOW)
        tg_shared_memory_forget(memory, (size_t)(offset / WINDOW * WINDOW), WINDOW);
}

bool tg_snapshot_make_buffer(tg_shared_memory *memory, size_t size, tg_error *error) {
    if (!tg_shared_memory_create(memory, size, error))
        return false;
    if (!tg_shared_memory_reserve(memory, error)) {
        tg_shared_memory_close(memory);
        return false;
    }
    for (size_t at = 0; at < size; at += PAGE) {
        ((volatile char *)memory->data)[at] = 0;
        forget_behind(memory, at, tg_bytes_least(PAGE, size - at));
    }
    tg_shared_memory_forget(memory, 0, size);
    return true;
}

static bool begin_reading(reading *self, const tg_snapshot_order *order, int rank,
                          tg_snapshot_result *result) {
    tg_snapshot_part part = tg_snapshot_image_part(&order->place, rank, order->tag.ranks);
    *self = (reading){.base = part.offset};
    if (!tg_shared_memory_open(&self->memory, order->place.name, (size_t)order->place.size, &result->error))
        return false;
    if ((result->damaged =
             !tg_snapshot_image_open(&self->image, (char *)self->memory.data + self->base, part.size)))
        return tg_fail(&result->error, TG_ERROR_OTHER, "its header has been overwritten");
    result->size += self->image.header.size;
    self->findings = calloc((size_t)self->image.header.count + 1, sizeof *self->findings);
    return self->findings || tg_fail_no_memory(&result->error);
}

static void end_reading(reading *self) {
    free(self->findings);
    tg_shared_memory_close(&self->memory);
}

static void read_storage(reading *self, uint32_t index, bool scan) {
    const tg_snapshot_storage *storage = &self->image.storages[index];
    finding found = {0};
    for (uint64_t at = storage->offset, end = at + storage->size; at < end; at += BLOCK) {
        size_t size = (size_t)tg_bytes_least(BLOCK, end - at);
        found.crc = libdeflate_crc32(found.crc, self->image.bytes + at, size);
        if (scan)
            found.values |= tg_values_scan((tg_element)storage->element, self->image.bytes + at, size);
        if (scan || storage->size > WINDOW) /* else it is written next */
            forget_behind(&self->memory, self->base + at, size);
    }
    self->findings[index] = found;
}

static void check_storages(void *context) {
    reading *self = context;
    for (uint32_t index; (index = atomic_fetch_add(&self->next, 1)) < self->image.header.count;)
        read_storage(self, index, true);
}

static uint32_t digest_of(const reading *self, uint32_t digest) {
    const tg_snapshot_image *image = &self->image;
    digest = libdeflate_crc32(digest, image->bytes,
                              (size_t)(image->pickle + image->header.pickle_size - image->bytes));
    for (uint32_t at = 0; at < image->header.count; at++)
        digest = libdeflate_crc32(digest, &self->findings[at].crc, sizeof self->findings[at].crc);
    return digest;
}

/* As `verify` would name them in the file. */
static bool name_nans(const reading *self, tg_snapshot_result *result) {
    const tg_snapshot_image *image = &self->image;
    tg_contents contents = {.file = TG_NO_FILE};
    bool ok = true;
    for (uint32_t at = 0; ok && at < image->header.count; at++) {
        char name[32];
        TG_FORMAT(name, "data/%u", (unsigned)at);
        tg_piece piece = {.size = image->storages[at].size, .values = self->findings[at].values};
        ok = tg_contents_add_piece(&contents, piece, name, strlen(name));
    }
    ok = ok &&
         tg_storages_accept(
             &contents, tg_pickle_read(&contents.pickle, image->pickle, (size_t)image->header.pickle_size),
             "its pickle") &&
         tg_storages_bind(&contents, &contents.pickle, "data");
    tg_verify_result verified;
    tg_result_conclude(&verified, &contents, NULL);
    tg_tensor_set_add(&result->nan, &verified.nan);
    for (uint32_t at = 0; at < image->header.count; at++)
        result->tensors += image->storages[at].element != TG_ELEMENT_OTHER;
    tg_contents_free(&contents);
    return ok || tg_fail(&result->error, TG_ERROR_OTHER, "it has NaNs, and %s", verified.reason);
}

static int parts_of(const tg_snapshot_order *order) {
    return order->tag.ranks > 1 ? order->tag.ranks : 1;
}

static void check_part(const tg_snapshot_order *order, int rank, tg_snapshot_result *result) {
    reading self;
    if ((result->ok = begin_reading(&self, order, rank, result))) {
        tg_parallel_run(self.image.header.size > 2 * WINDOW ? order->threads : 1, check_storages, &self);
        result->digest = digest_of(&self, result->digest);
        unsigned values = 0;
        for (uint32_t at = 0; at < self.image.header.count; at++)
            values |= self.findings[at].values;
        result->ok = !(values & TG_VALUES_NAN) || name_nans(&self, result);
    }
    end_reading(&self);
}

void tg_snapshot_check(const tg_snapshot_order *order, tg_snapshot_result *result) {
    result->ok = true;
    for (int rank = 0; result->ok && rank < parts_of(order); rank++)
        check_part(order, rank, result);
}

/* With the job alive, ask before the write and then as it goes. */
static bool has_room(const tg_snapshot_order *order, uint64_t size, tg_error *error) {
    char run_folder[TG_PATH_MAX];
    uint64_t room;
    tg_path_parent(run_folder, order->store);
    if (!order->job_is_gone)
        return tg_room_allows(run_folder, size) ||
               tg_fail(error, TG_ERROR_NO_SPACE, "%s", tg_room_explain(TG_HOLDING_SNAPSHOTS));
    return !tg_folder_free_space(run_folder, &room, NULL) || room / 2 >= size ||
           tg_fail(error, TG_ERROR_OTHER, "it would take over half of the room that is left in %s",
                   run_folder);
}

static bool write_storage(const tg_snapshot_order *order, reading *self, uint32_t index,
                          tg_snapshot_file *file, tg_error *error) {
    const tg_snapshot_storage *storage = &self->image.storages[index];
    read_storage(self, index, false);
    bool ok = tg_snapshot_file_begin_storage(file, storage->size, self->findings[index].crc, error);
    for (uint64_t at = storage->offset, end = at + storage->size; ok && at < end; at += WINDOW) {
        size_t size = (size_t)tg_bytes_least(WINDOW, end - at);
        ok = tg_file_write(file->zip.file, self->image.bytes + at, size, error);
        forget_behind(&self->memory, self->base + at, size);
        /* Gigabytes of unwritten pages would stall the job's own writes, and count against its memory. */
        if (ok && (at + size) / WRITEBACK > at / WRITEBACK) {
            tg_file_start_writeback(file->path);
            ok = has_room(order, 0, error);
        }
    }
    return ok;
}

static bool write_part(const tg_snapshot_order *order, int rank, tg_snapshot_file *file,
                       tg_snapshot_result *result) {
    reading self;
    const tg_snapshot_image *image = &self.image;
    bool ok = begin_reading(&self, order, rank, result);
    if (ok && rank)
        ok = tg_snapshot_file_next(file, image->pickle, (size_t)image->header.pickle_size, &result->error);
    else if (ok)
        ok = has_room(order,
                      order->place.shared ? order->place.size : result->size * (uint64_t)parts_of(order),
                      &result->error) &&
             tg_snapshot_file_begin(file, order->store, order->serial, &order->tag, image->pickle,
                                    (size_t)image->header.pickle_size, &result->error);
    for (uint32_t at = 0; ok && at < image->header.count; at++)
        ok = write_storage(order, &self, at, file, &result->error);
    if (ok)
        result->digest = digest_of(&self, result->digest);
    end_reading(&self);
    return ok;
}

void tg_snapshot_write(const tg_snapshot_order *order, tg_snapshot_result *result) {
    tg_snapshot_file file = {.zip.file = TG_NO_FILE};
    double started = tg_clock_now();
    bool ok = true;
    for (int rank = 0; ok && rank < parts_of(order); rank++)
        ok = write_part(order, rank, &file, result);
    if (ok && (result->damaged = result->digest != order->digest))
        ok = tg_fail(&result->error, TG_ERROR_OTHER, "it has changed in memory since it was taken");
    result->seconds = tg_clock_now() - started;
    result->ok = ok && tg_snapshot_file_commit(&file, &result->error);
    tg_snapshot_file_close(&file, result->ok);
}
