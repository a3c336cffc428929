/* One reader for each format. Each lists the pieces and the tensors, and notes what is wrong with the file's
 * structure; none reads the tensors' data. */
#pragma once

#include "formats/contents.h"

/* Reads a file in PyTorch's zip format. With `from_front`, the zip's directory is ignored even where it looks
 * usable. */
void tg_pytorch_read(tg_contents *contents, bool from_front);
void tg_legacy_read(tg_contents *contents);
/* A bare pickle, which is left in `contents->pickle`. */
tg_pickle_status tg_legacy_read_pickle(tg_contents *contents, uint64_t *offset);
void tg_safetensors_read(tg_contents *contents);
