/* What a PyTorch pickle says about its tensors: which storages they need, and what each is called. */
#pragma once

#include "formats/contents.h"

typedef struct {
    char key[64];
    uint64_t count;
    size_t item_size; /* 0 for a type that we do not know */
    tg_element element;
} tg_storage;

/* False unless `node` refers to a storage. */
bool tg_storage_describe(const tg_pickle *pickle, uint32_t node, tg_storage *storage);
/* Adds the pickle's tensors, each in the piece named FOLDER/KEY, or in a new one marked as missing. */
bool tg_storages_bind(tg_contents *contents, const tg_pickle *pickle, const char *folder);
/* Whether the status is TG_PICKLE_OK; otherwise notes what is wrong with the pickle called `name`. */
bool tg_storages_accept(tg_contents *contents, tg_pickle_status status, const char *name);
