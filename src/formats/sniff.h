/* Tells a file's format from its first bytes and, where they are damaged, from its name. */
#pragma once

#include <stddef.h>

#include "formats/verify.h"

enum { TG_SNIFF_BYTES = 512 };

/* A zip is TG_FORMAT_PYTORCH if it starts as PyTorch's do, and otherwise TG_FORMAT_ZIP. */
tg_format tg_sniff(const char *name, const uint8_t *head, size_t size);
/* Whether a file of this name is a checkpoint, whatever it holds. */
bool tg_sniff_is_checkpoint_name(const char *name);
bool tg_sniff_ends_with(const char *name, const char *suffix);
