#include "formats/verify.h"

#include <string.h>

#include "formats/checksum.h"
#include "formats/examine.h"
#include "formats/folder.h"
#include "formats/result.h"
#include "formats/sniff.h"

/* A folder with more names than that is a data set. */
enum { BYSTANDERS_MAX = 1024 };
enum { DEPTH_MAX = 32 };

static void announce(const tg_verify_options *options, const char *path, const tg_verify_result *result) {
    if (options->found)
        options->found(options->context, path, result);
}

static void verify_file(const char *path, const tg_verify_options *options, tg_verify_result *result) {
    if (tg_sniff_ends_with(path, ".distcp")) {
        tg_distributed_check_data(path, options, result);
        announce(options, path, result);
        return;
    }
    tg_contents contents;
    tg_examine_path(&contents, path, options, false);
    tg_result_conclude(result, &contents, NULL);
    tg_file_close(&contents.file);
    tg_contents_free(&contents);
    announce(options, path, result);
}

/* Whether a regular file with an ordinary name deserves a look. */
static bool holds_checkpoint(const char *path, const tg_file_info *info) {
    uint8_t head[TG_SNIFF_BYTES];
    size_t size = 0;
    if (tg_sniff_ends_with(path, ".distcp") || !info->size ||
        !tg_file_read_part(path, 0, head, sizeof head, &size, NULL))
        return false;
    tg_format format = tg_sniff("", head, size);
    return format == TG_FORMAT_PYTORCH || format == TG_FORMAT_LEGACY || format == TG_FORMAT_SAFETENSORS;
}

/* A log or a configuration beside the weights can make a folder damaged, but not unchecked. */
static void verify_bystander(const char *path, const tg_verify_options *options, tg_verify_result *result) {
    tg_checksum saved, now;
    bool written_since;
    if (tg_checksum_look_up(path, &saved, &written_since) && !written_since &&
        tg_checksum_file(path, &now, NULL) && !tg_checksum_equal(&saved, &now)) {
        tg_result_note(result, TG_VERIFY_DAMAGED, "it fails the checksum recorded when it was saved");
        result->files = 1;
        announce(options, path, result);
    }
}

static void verify_folder(const char *path, const tg_verify_options *options, int depth,
                          tg_verify_result *result);

static void verify_entry(const tg_folder *folder, const char *name, const tg_verify_options *options,
                         int depth, tg_verify_result *sum) {
    char path[TG_PATH_MAX];
    tg_error error;
    tg_file_info info;
    tg_verify_result part = TG_RESULT_START(TG_FORMAT_UNKNOWN);
    if (!tg_path_join(path, folder->path, name, &error)) {
        tg_result_note(&part, TG_VERIFY_UNCHECKED, "its path is too long");
        announce(options, name, &part);
    } else if (!tg_file_describe(path, &info, NULL) || info.kind == TG_FILE_OTHER) {
        if (tg_sniff_is_checkpoint_name(name))
            verify_file(path, options, &part);
    } else if (info.kind == TG_FILE_FOLDER) {
        /* Hidden folders hold saves in progress and repositories; Python's packages have .pth files
         * of text. */
        if (!info.is_link && name[0] != '.' && strcmp(name, "site-packages") != 0)
            verify_folder(path, options, depth + 1, &part);
    } else if (tg_sniff_is_checkpoint_name(name) || (name[0] != '.' && holds_checkpoint(path, &info))) {
        verify_file(path, options, &part);
    } else if (name[0] != '.' && folder->names.count <= BYSTANDERS_MAX) {
        verify_bystander(path, options, &part);
    }
    tg_result_add(sum, &part, name);
}

static void verify_listed(const tg_folder *folder, const tg_verify_options *options, int depth,
                          tg_verify_result *result) {
    result->format = tg_distributed_recognise(folder) ? TG_FORMAT_DISTRIBUTED
                     : tg_trainer_recognise(folder)   ? TG_FORMAT_TRAINER
                                                      : TG_FORMAT_FOLDER;
    bool is_checkpoint = result->format != TG_FORMAT_FOLDER;
    tg_verify_options inner = *options;
    inner.found = is_checkpoint ? NULL : options->found;
    for (size_t at = 0; at < folder->names.count; at++)
        verify_entry(folder, folder->names.items[at], &inner, depth, result);
    if (result->format == TG_FORMAT_DISTRIBUTED)
        tg_distributed_check(folder, &inner, result);
    if (result->format == TG_FORMAT_TRAINER)
        tg_trainer_check(folder, result);

    tg_verify_result shards = TG_RESULT_START(result->format);
    shards.tensors = result->tensors;
    tg_shards_check(folder, &shards);
    shards.tensors = 0;
    tg_result_add(result, &shards, "");
    if (is_checkpoint || shards.state)
        announce(options, folder->path, is_checkpoint ? result : &shards);
}

static void verify_folder(const char *path, const tg_verify_options *options, int depth,
                          tg_verify_result *result) {
    *result = TG_RESULT_START(TG_FORMAT_FOLDER);
    tg_folder folder = {0};
    tg_error error;
    if (depth > DEPTH_MAX
            ? tg_fail(&error, TG_ERROR_OTHER, "it is past the limit of %d folders deep", DEPTH_MAX)
            : tg_folder_read(&folder, path, &error)) {
        verify_listed(&folder, options, depth, result);
    } else {
        tg_result_note(result, TG_VERIFY_UNCHECKED, "%s", error.text);
        announce(options, path, result);
    }
    tg_folder_free(&folder);
}

void tg_verify(const char *path, const tg_verify_options *options, tg_verify_result *result) {
    static const tg_verify_options defaults = {0};
    options = options ? options : &defaults;
    tg_file_info info;
    if (!tg_file_describe(path, &info, NULL) || info.kind != TG_FILE_FOLDER) {
        verify_file(path, options, result);
        return;
    }
    verify_folder(path, options, 0, result);
    if (!result->files && result->state == TG_VERIFY_WHOLE) {
        tg_result_note(result, TG_VERIFY_UNCHECKED, "it holds no checkpoint that trainguard knows");
        announce(options, path, result);
    }
}
