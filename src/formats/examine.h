/* Examines one checkpoint file: its format, its structure, its data, and its recorded checksum. */
#pragma once

#include "formats/contents.h"

/* `contents` has only its path, file, base and size set. `recorded` says to look for a recorded checksum of
 * the path; `from_front` is as for tg_pytorch_read. */
void tg_examine(tg_contents *contents, const tg_verify_options *options, bool recorded, bool from_front);
/* Opens `path`, which the contents borrow, and examines it. Close the file and free the contents after. */
void tg_examine_path(tg_contents *contents, const char *path, const tg_verify_options *options,
                     bool from_front);
/* Opens only. */
bool tg_examine_open(tg_contents *contents, const char *path);
/* How many bytes come before the archive that `contents` ends with; 0 also when it does not tell. */
uint64_t tg_examine_preamble(tg_contents *contents);
bool tg_examine_ends_as_zip(tg_contents *contents);
