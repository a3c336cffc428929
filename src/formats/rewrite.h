/* Writes a checkpoint's intact tensors as a new file: safetensors for safetensors, otherwise
 * PyTorch's zip. */
#pragma once

#include "formats/contents.h"

/* The contents must be indexed and swept. */
bool tg_rewrite(tg_contents *contents, tg_file out, tg_error *error);
