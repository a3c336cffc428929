/* Folders that are one checkpoint, in which a missing file is damage. Each check adds to `result`. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "formats/verify.h"

typedef struct {
    const char *path;
    TG_ARRAY(char *) names; /* sorted */
} tg_folder;

/* Lists the folder at `path`, which it borrows. Free it either way. */
bool tg_folder_read(tg_folder *folder, const char *path, tg_error *error);
void tg_folder_free(tg_folder *folder);
/* Returns the first name that starts with `prefix` and ends with `suffix`, or NULL. */
const char *tg_folder_find(const tg_folder *folder, const char *prefix, const char *suffix);
bool tg_folder_has(const tg_folder *folder, const char *name);

/* A checkpoint of the Hugging Face Trainer: are all of its files there? */
bool tg_trainer_recognise(const tg_folder *folder);
void tg_trainer_check(const tg_folder *folder, tg_verify_result *result);
/* A model in shards, in any folder: is every shard there? */
void tg_shards_check(const tg_folder *folder, tg_verify_result *result);

/* A checkpoint of torch.distributed.checkpoint: reads every item that its metadata lists. */
bool tg_distributed_recognise(const tg_folder *folder);
void tg_distributed_check(const tg_folder *folder, const tg_verify_options *options,
                          tg_verify_result *result);
/* Checks one .distcp file by itself. */
void tg_distributed_check_data(const char *path, const tg_verify_options *options, tg_verify_result *result);
