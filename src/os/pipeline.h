/* Finds the files that this process's output reaches through a shell's pipeline, as with `| tee train.log`.
 */
#pragma once

#include <stdint.h>

/* `writer` is the number of the process that has `path` open. The path is borrowed. */
typedef void tg_pipeline_visit(const char *path, int64_t writer);

/* Follows the standard output and error only through programs that pass each line on, and not through one
 * that sums up, such as `tail` or `sort`. It leaves out files that were opened for appending. On Windows it
 * finds nothing. */
void tg_pipeline_find_logs(tg_pipeline_visit *visit);
