/* The text of a stacks report: threads and their frames go in, and come out with repeats folded. It keeps its
 * own copy of all text, and cleans it. For stacks.c alone. */
#pragma once

#include "os/file.h"
#include "os/inspect.h"

typedef struct tg_stack_listing tg_stack_listing;

/* Starts a listing, or returns NULL when memory has run out. After a failure to open or write `path`, output
 * is dropped, and tg_stack_listing_close reports the failure. */
tg_stack_listing *tg_stack_listing_open(const char *path);
bool tg_stack_listing_close(tg_stack_listing *listing, tg_error *error);

/* Writes a line now. */
void tg_stack_listing_line(tg_stack_listing *listing, const char *format, ...) TG_PRINTF(2, 3);

/* Whether a thread has been added whose frames have this hash. Another needs no frames of its own. */
bool tg_stack_listing_knows(const tg_stack_listing *listing, uint64_t hash);
/* Adds a frame to the thread that is added next. */
void tg_stack_listing_add_frame(tg_stack_listing *listing, const char *frame);
void tg_stack_listing_add_thread(tg_stack_listing *listing, int64_t thread, bool is_main, tg_wait wait,
                                 uint64_t hash);
/* Writes the threads that were added since the last call, which are one process's. */
void tg_stack_listing_write_threads(tg_stack_listing *listing);
