/* Reads a checkpoint's data once, on many threads, in a fixed amount of memory. It reads rather than maps, so
 * a file that shrinks or a disk that fails gives a finding, not SIGBUS. */
#pragma once

#include "formats/checksum.h"
#include "formats/contents.h"

/* Checks the CRC and the values of each piece that has no fault yet. Those pieces must lie inside the file
 * and not overlap. Also takes the whole file's checksum, unless that is NULL. False if a read failed. */
bool tg_scan_data(tg_contents *contents, const tg_verify_options *options, tg_checksum *checksum);
