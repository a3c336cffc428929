#include "formats/result.h"

#include <string.h>

static void add_name(tg_tensor_set *set, const char *name) {
    if (!set->count++)
        tg_contents_clean(set->first, sizeof set->first, name);
    uint64_t hash = tg_text_hash(TG_HASH_START, name, strlen(name)) * UINT64_C(0x9E3779B97F4A7C15);
    for (int round = 0; round < 3; round++, hash <<= 10)
        set->names[hash >> 60] |= UINT64_C(1) << (hash >> 54 & 63);
}

void tg_tensor_set_add(tg_tensor_set *sum, const tg_tensor_set *part) {
    if (!sum->count)
        memcpy(sum->first, part->first, sizeof sum->first);
    sum->count += part->count;
    for (size_t at = 0; at < TG_COUNT(sum->names); at++)
        sum->names[at] |= part->names[at];
}

bool tg_tensor_set_adds_to(const tg_tensor_set *now, const tg_tensor_set *earlier) {
    for (size_t at = 0; at < TG_COUNT(now->names); at++)
        if (now->names[at] & ~earlier->names[at])
            return true;
    return now->count > earlier->count;
}

bool tg_tensor_set_poisons(const tg_tensor_set *nan, int64_t tensors, const tg_tensor_set *earlier) {
    return nan->count && (earlier ? tg_tensor_set_adds_to(nan, earlier) : 2 * nan->count >= tensors);
}

/* As PyTorch's and Flax's layers name theirs. */
static bool is_named_as_weights(const char *name) {
    const char *dot = strrchr(name, '.'), *last = dot ? dot + 1 : name;
    return strcmp(last, "weight") == 0 || strcmp(last, "bias") == 0 || strcmp(last, "kernel") == 0;
}

/* Returns the fault of the first damaged one. */
static tg_piece_fault count_tensors(tg_verify_result *result, const tg_contents *contents,
                                    const char *own_name) {
    tg_piece_fault first = TG_PIECE_INTACT;
    for (size_t at = 0; at < contents->tensors.count;) {
        const char *name = own_name ? own_name : contents->tensors.items[at].name;
        tg_piece_fault fault = tg_contents_tensor_fault(contents, at);
        bool of_optimizer = contents->tensors.items[at].of_optimizer && strstr(name, "state."),
             of_layer = is_named_as_weights(name);
        unsigned values = 0;
        do
            values |= contents->pieces.items[contents->tensors.items[at++].piece].values;
        while (at < contents->tensors.count && contents->tensors.items[at].continues);
        result->tensors++;
        if (fault && fault != TG_PIECE_UNREAD) {
            add_name(&result->damaged, name);
            first = first ? first : fault;
        }
        result->names_weights |= of_layer;
        if (!fault && values & TG_VALUES_NAN) {
            add_name(&result->nan, name);
            if (of_optimizer)
                add_name(&result->nan_in_optimizer, name);
            if (of_optimizer || of_layer)
                add_name(&result->nan_in_trained, name);
        }
        if (!fault && values & TG_VALUES_INFINITY)
            add_name(&result->infinite, name);
    }
    return first;
}

/* Why a file in which nothing is wrong still cannot be called whole, or NULL. */
static const char *reservation(const tg_contents *contents) {
    switch (contents->format) {
    case TG_FORMAT_UNKNOWN:
        return contents->covered ? "it matches its recorded checksum, but trainguard does not know its format"
                                 : "it is not in a format that trainguard knows";
    case TG_FORMAT_ZIP:
        return "it is an intact zip archive, but not one of PyTorch's";
    case TG_FORMAT_PYTORCH:
    case TG_FORMAT_TORCHSCRIPT:
        return contents->covered
                   ? NULL
                   : "the structure is sound, but the data is unchecked: it was saved without CRCs";
    default:
        return contents->covered ? NULL
                                 : "the structure is sound, but the data is unchecked: the format has no "
                                   "checksum, and none is recorded";
    }
}

void tg_result_conclude(tg_verify_result *result, const tg_contents *contents, const char *name) {
    *result = (tg_verify_result){.state = contents->state,
                                 .format = contents->format,
                                 .files = 1,
                                 .bytes = contents->size,
                                 .has_optimizer = contents->has_optimizer};
    tg_piece_fault fault = count_tensors(result, contents, name);
    char raw[sizeof result->reason];
    tg_text reason = TG_TEXT(raw);
    tg_text_add(&reason, "%s", contents->reason);
    if (fault) {
        tg_text_add(&reason, "%stensor %s %s", reason.length ? "; " : "", result->damaged.first,
                    tg_piece_fault_description(fault));
        if (result->damaged.count > 1)
            tg_text_add(&reason, " (%s of %s tensors are affected)",
                        tg_text_count(result->damaged.count).text, tg_text_count(result->tensors).text);
        result->state = TG_VERIFY_DAMAGED;
    }
    for (size_t at = 0; at < contents->pieces.count && result->state != TG_VERIFY_DAMAGED; at++) {
        const tg_piece *piece = &contents->pieces.items[at];
        if (piece->fault && piece->fault != TG_PIECE_UNREAD) {
            TG_FORMAT(raw, "the record %s %s", piece->name, tg_piece_fault_description(piece->fault));
            result->state = TG_VERIFY_DAMAGED;
        }
    }
    if (result->state == TG_VERIFY_WHOLE) {
        result->sound = contents->format != TG_FORMAT_UNKNOWN;
        if (reservation(contents)) {
            tg_text_add(&reason, "%s", reservation(contents));
            result->state = TG_VERIFY_UNCHECKED;
        }
    }
    tg_contents_clean(result->reason, sizeof result->reason, raw);
}

void tg_result_add(tg_verify_result *sum, const tg_verify_result *part, const char *label) {
    if (part->state > sum->state || (part->state == sum->state && sum->sound && !part->sound)) {
        char raw[sizeof sum->reason];
        TG_FORMAT(raw, "%s%s%s", label, *label ? ": " : "", part->reason);
        tg_contents_clean(sum->reason, sizeof sum->reason, raw);
        sum->state = part->state;
    }
    sum->sound &= part->sound;
    sum->has_optimizer |= part->has_optimizer;
    sum->files += part->files;
    sum->tensors += part->tensors;
    sum->bytes += part->bytes;
    tg_tensor_set_add(&sum->damaged, &part->damaged);
    tg_tensor_set_add(&sum->nan, &part->nan);
    tg_tensor_set_add(&sum->nan_in_optimizer, &part->nan_in_optimizer);
    tg_tensor_set_add(&sum->nan_in_trained, &part->nan_in_trained);
    sum->names_weights |= part->names_weights;
    tg_tensor_set_add(&sum->infinite, &part->infinite);
}

void tg_result_note(tg_verify_result *sum, tg_verify_state state, const char *format, ...) {
    tg_verify_result part = {.state = state};
    tg_text text = TG_TEXT(part.reason);
    TG_TEXT_ADD_ARGUMENTS(&text, format);
    tg_result_add(sum, &part, "");
}

const char *tg_verify_state_name(tg_verify_state state) {
    static const char *const names[] = {"whole", "unchecked", "damaged"};
    return names[state];
}

const char *tg_format_name(tg_format format) {
    static const char *const names[] = {
        [TG_FORMAT_UNKNOWN] = "unknown",         [TG_FORMAT_PYTORCH] = "pytorch",
        [TG_FORMAT_TORCHSCRIPT] = "torchscript", [TG_FORMAT_LEGACY] = "pytorch-legacy",
        [TG_FORMAT_SAFETENSORS] = "safetensors", [TG_FORMAT_ZIP] = "zip",
        [TG_FORMAT_PICKLE] = "pickle",           [TG_FORMAT_EMPTY] = "empty",
        [TG_FORMAT_LFS_POINTER] = "lfs-pointer", [TG_FORMAT_HTML] = "html",
        [TG_FORMAT_FOLDER] = "folder",           [TG_FORMAT_TRAINER] = "trainer",
        [TG_FORMAT_DISTRIBUTED] = "distributed",
    };
    return names[format];
}
