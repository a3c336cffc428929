/* Writes a pickle anew from its graph, without what was made from lost objects. Cutting opcodes out would not
 * do: later ones refer through the memo to names that the lost ones defined. It adds only opcodes that
 * torch.load accepts with weights_only. */
#pragma once

#include "formats/contents.h"

typedef TG_ARRAY(uint8_t) tg_repickled;

/* A lost tensor leaves its dict, and becomes None in a list or a tuple. With `flat`, the result is one dict
 * of the intact tensors by name. The caller frees `out->items`, also after a failure. */
bool tg_repickle(const tg_contents *contents, bool flat, tg_repickled *out, tg_error *error);
