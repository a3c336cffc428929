/* How much of the disk our own copies may take. A job that fits on its disk without us must fit with us.
 *
 * A job can write gigabytes a second, and tells nobody beforehand. So we hold copies only while the disk has
 * a margin that no burst uses up before we have noticed and removed them. On a disk without that margin, all
 * that we hold stays under a hundredth of what is free.
 *
 * The in-job library uses this too, so it needs neither libuv nor jansson. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* May the run folder hold `size` more bytes? Ask for a link too, if the job may remove its own name for the
 * file. Yes if the disk cannot be measured. */
bool tg_room_allows(const char *run_folder, uint64_t size);
