/* --watch: files whose change is progress. */
#pragma once

#include <stdint.h>

/* Changes when one of the files does, or one in a named folder: down to 4 levels and 10,000 files in all.
 * What we ourselves write in `run_folder` does not count. */
uint64_t tg_watch_stamp(char *const *paths, const char *run_folder);
