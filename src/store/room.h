/* How much of the disk our own copies may take. A job that fits on its disk without us must fit with us.
 *
 * A job can write gigabytes a second, and tells nobody beforehand. So we hold copies only while the disk has
 * a margin that no burst uses up before we have noticed and removed them. On a disk without that margin, all
 * that we hold stays under a hundredth of what is free.
 *
 * The in-job library uses this too, so it needs neither libuv nor jansson. */
#pragma once

#include "os/file.h"

/* What we hold, in the order in which it is given up. */
typedef enum {
    TG_HOLDING_VERSIONS, /* old versions of the job's files */
    TG_HOLDING_SPARES,
    TG_HOLDING_SNAPSHOTS,
    TG_HOLDING_STATES,    /* the adapters' own files */
    TG_HOLDING_LAST_GOOD, /* the links and copies of all other saves, whose records stay */
    TG_HOLDING_COUNT,
} tg_holding;

/* May the run folder hold `size` more bytes? Yes if the disk cannot be measured. */
bool tg_room_allows(const char *run_folder, uint64_t size);
/* Whether there is room for a link, which takes none until the job removes its own name for the file. */
bool tg_room_allows_link(const char *run_folder, uint64_t size);
/* Whether a disk with so much free has lost the margin. */
bool tg_room_is_tight(uint64_t free_bytes);

/* Gives up as much as it must for the disk to have its margin or for us to be within our share, and for
 * `wanted` bytes to be free. While the job is `resuming`, what it may have yet to load stays. Returns a bit
 * for each tg_holding that it took from. */
unsigned tg_room_give_way(const char *run_folder, uint64_t wanted, bool resuming);
/* The job is about to write over this file, of which we can afford no copy: no old version may be a link to
 * it. */
void tg_room_let_go(const char *run_folder, const tg_file_info *file);
/* A notice that we do without it, and of what that costs. It never varies, and so is said once. */
const char *tg_room_explain(tg_holding holding);
