/* Writes a loadable checkpoint with every intact tensor of a damaged one. The input is only read. */
#pragma once

#include "base/error.h"
#include "formats/verify.h"

typedef enum {
    TG_SALVAGE_NOTHING,    /* no file was written */
    TG_SALVAGE_PART,       /* some weights are missing */
    TG_SALVAGE_WEIGHTS,    /* only optimizer state is missing */
    TG_SALVAGE_EVERYTHING, /* every tensor, and all else that was pickled */
} tg_salvage_extent;

typedef struct {
    tg_verify_result input;
    tg_salvage_extent extent;
    int64_t kept;
    bool checked;   /* a checksum vouches for what was kept */
    bool flattened; /* TorchScript became a state dict */
} tg_salvage_result;

/* Told of each tensor that is left out and, with `kept`, of each that stays though it looks overwritten. The
 * text is clean, and lives only for the call. */
typedef void tg_salvage_listener(void *context, const char *name, const char *why, bool kept);

/* Finding nothing to rescue is no failure. The listener is called only after `output` is in place. */
bool tg_salvage(const char *input, const char *output, tg_salvage_listener *listener, void *context,
                tg_salvage_result *result, tg_error *error);
