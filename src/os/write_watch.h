/* Tells whether pages of this process have been written to, without reading them. A write to a watched page
 * succeeds as ever, from a system call too, and costs one page fault. A device's writes are not seen.
 *
 * Only Linux has this, since 6.7, and a container may forbid it. The watch tries itself on first use. Watches
 * must not overlap, and a fork has none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t start, end;
} tg_pages;

/* Returns the pages that lie wholly within these bytes, and those that have any of them. */
tg_pages tg_pages_within(uint64_t address, uint64_t size);
tg_pages tg_pages_around(uint64_t address, uint64_t size);

bool tg_write_watch_is_possible(void);
bool tg_write_watch_begin(tg_pages pages);
/* Returns false too if they are not watched, as when they have been unmapped since. */
bool tg_write_watch_is_untouched(tg_pages pages);
void tg_write_watch_end(tg_pages pages);
/* Has the system move these pages, which are not watched now, into huge ones. A watch of those begins many
 * times as quickly. It takes as long as a copy, and is only a hint. */
void tg_write_watch_quicken(tg_pages pages);
/* Returns whether no other process can write to the mapping at this address, unseen by a watch. */
bool tg_write_watch_is_private(uint64_t address);
