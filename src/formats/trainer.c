/* The Trainer writes the model, training_args.bin, the optimizer, the scheduler and the random state, and
 * last of all trainer_state.json. It resumes from its newest folder without asking whether it got
 * that far. */
#include "formats/folder.h"

#include <string.h>

#include "formats/examine.h"
#include "formats/formats.h"
#include "formats/result.h"
#include "formats/sniff.h"

enum { JSON_MAX = 1 << 28 };

/* Python writes NaN and Infinity, as it does for a loss that blew up, and JSON has neither. */
static void blank_word(char *text, const char *word) {
    while ((text = strstr(text, word))) {
        memset(text, ' ', strlen(word));
        *text = '0';
    }
}

static json_t *load_json(const tg_folder *folder, const char *name, tg_verify_result *result) {
    char path[TG_PATH_MAX] = "";
    tg_contents contents;
    tg_path_join(path, folder->path, name, NULL);
    char *text = NULL;
    if (tg_examine_open(&contents, path) && contents.size <= JSON_MAX)
        text = (char *)tg_contents_load(&contents, 0, (size_t)contents.size);
    tg_file_close(&contents.file);
    if (!text) {
        tg_result_note(result, TG_VERIFY_UNCHECKED, "%s: %s", name,
                       contents.state ? contents.reason : "it is past the limit of 256 MiB");
        return NULL;
    }
    if (!tg_sniff_ends_with(name, ".index.json")) {
        blank_word(text, "NaN");
        blank_word(text, "Infinity");
    }
    json_error_t error;
    json_t *value = json_loadb(text, (size_t)contents.size, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
    free(text);
    if (!value)
        tg_result_note(result, TG_VERIFY_DAMAGED, "%s is cut short or malformed (line %d: %s)", name,
                       error.line, error.text);
    return value;
}

static bool has_numbered_name(const tg_folder *folder) {
    char path[TG_PATH_MAX];
    if (!tg_path_resolve(path, folder->path, NULL))
        return false;
    const char *name = tg_path_name(path);
    return strncmp(name, "checkpoint-", 11) == 0 && name[11] && !name[11 + strspn(name + 11, "0123456789")];
}

bool tg_trainer_recognise(const tg_folder *folder) {
    if (tg_folder_has(folder, "training_args.bin") &&
        (tg_folder_has(folder, "optimizer.pt") || tg_folder_has(folder, "scheduler.pt")))
        return true;
    /* Accelerate's own save_state gets the same names from many scripts. */
    return has_numbered_name(folder) && !tg_folder_find(folder, "random_states_", ".pkl") &&
           (!folder->names.count || tg_folder_has(folder, "trainer_state.json") ||
            tg_folder_has(folder, "training_args.bin") || tg_folder_find(folder, "", "config.json") ||
            tg_folder_has(folder, "model.safetensors") || tg_folder_find(folder, ".tmp", ""));
}

/* PEFT puts each adapter that has a name in a folder of its own. */
static bool has_named_adapter(const tg_folder *folder) {
    char path[TG_PATH_MAX];
    for (size_t at = 0; at < folder->names.count; at++)
        if (tg_path_join(path, folder->path, folder->names.items[at], NULL) &&
            tg_path_join(path, path, "adapter_config.json", NULL) && tg_file_exists(path))
            return true;
    return false;
}

void tg_trainer_check(const tg_folder *folder, tg_verify_result *result) {
    bool has_weights = tg_folder_find(folder, "", ".safetensors") ||
                       tg_folder_find(folder, "pytorch_model", "") ||
                       tg_folder_find(folder, "adapter_model", "");
    bool has_deepspeed = tg_folder_find(folder, "global_step", "");
    bool has_optimizer =
        tg_folder_find(folder, "optimizer", "") || tg_folder_find(folder, "rank", ".pt") || has_deepspeed;
    if (tg_folder_has(folder, "trainer_state.json"))
        json_decref(load_json(folder, "trainer_state.json", result));
    else if (!has_weights || has_optimizer || tg_folder_has(folder, "training_args.bin"))
        tg_result_note(result, TG_VERIFY_DAMAGED, "trainer_state.json is missing: the save did not finish");
    else
        tg_result_note(result, TG_VERIFY_UNCHECKED,
                       "it holds only a model: if the Trainer wrote it, the save did not finish");
    if (!has_weights && !has_deepspeed && !has_named_adapter(folder))
        tg_result_note(result, TG_VERIFY_DAMAGED, "the model's weights are missing");
    if (!has_optimizer && tg_folder_has(folder, "scheduler.pt"))
        tg_result_note(result, TG_VERIFY_DAMAGED, "optimizer.pt is missing");
    if (tg_folder_has(folder, "optimizer.pt") && !tg_folder_has(folder, "scheduler.pt"))
        tg_result_note(result, TG_VERIFY_DAMAGED, "scheduler.pt is missing");
    if (tg_folder_has(folder, "config.json"))
        json_decref(load_json(folder, "config.json", result));
}

/* Removes from `places` the tensors that the shard does hold. */
static void strike_present(const tg_folder *folder, const char *shard, json_t *places) {
    char path[TG_PATH_MAX] = "";
    tg_contents contents;
    tg_path_join(path, folder->path, shard, NULL);
    if (tg_examine_open(&contents, path)) {
        if (tg_sniff_ends_with(shard, ".safetensors"))
            tg_safetensors_read(&contents);
        else if (tg_sniff_ends_with(shard, ".bin"))
            tg_pytorch_read(&contents, false);
    }
    /* What is wrong with a shard that cannot be listed is reported for the shard itself. */
    if (!contents.indexed)
        json_object_clear(places);
    for (size_t at = 0; at < contents.tensors.count; at++)
        json_object_del(places,
                        contents.header ? contents.pieces.items[at].name : contents.tensors.items[at].name);
    tg_file_close(&contents.file);
    tg_contents_free(&contents);
}

static void check_index(const tg_folder *folder, const char *name, tg_verify_result *result) {
    json_t *index = load_json(folder, name, result), *shards = json_object(), *value;
    const char *key;
    json_object_foreach(json_object_get(index, "weight_map"), key, value) {
        const char *shard = json_is_string(value) ? json_string_value(value) : "?";
        if (!json_object_get(shards, shard))
            json_object_set_new(shards, shard, json_object());
        json_object_set_new(json_object_get(shards, shard), key, json_null());
    }
    /* A download often takes the indexes of all formats, and the shards of one. */
    bool wanted = false;
    json_object_foreach(shards, key, value) wanted |= tg_folder_has(folder, key);
    json_object_foreach(shards, key, value) {
        if (tg_folder_has(folder, key))
            strike_present(folder, key, value);
        else if ((wanted || !result->tensors || result->format == TG_FORMAT_TRAINER) &&
                 tg_path_name(key) == key)
            tg_result_note(result, TG_VERIFY_DAMAGED, "%s is missing, which %s lists", key, name);
        if (tg_folder_has(folder, key) && json_object_size(value))
            tg_result_note(result, TG_VERIFY_DAMAGED, "%s lacks tensor %s, which %s puts there", key,
                           json_object_iter_key(json_object_iter(value)), name);
    }
    json_decref(shards);
    json_decref(index);
}

void tg_shards_check(const tg_folder *folder, tg_verify_result *result) {
    bool has_index = false;
    for (size_t at = 0; at < folder->names.count; at++) {
        const char *name = folder->names.items[at];
        if (name[0] != '.' && tg_sniff_ends_with(name, ".json") &&
            (strstr(name, ".safetensors.index.") || strstr(name, ".bin.index."))) {
            check_index(folder, name, result);
            has_index = true;
        }
    }
    const char *shard = tg_folder_find(folder, "model-0", ".safetensors");
    shard = shard ? shard : tg_folder_find(folder, "pytorch_model-0", ".bin");
    if (!has_index && shard && strstr(shard, "-of-"))
        tg_result_note(result, TG_VERIFY_DAMAGED,
                       "%s has no index beside it: the save or the download did not finish", shard);
}
