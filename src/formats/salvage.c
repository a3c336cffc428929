#include "formats/salvage.h"

#include <string.h>

#include "disk/durable.h"
#include "formats/bytes.h"
#include "formats/checksum.h"
#include "formats/examine.h"
#include "formats/result.h"
#include "formats/rewrite.h"

enum { PAGE = 4096 };

static bool is_kept(const tg_contents *contents, size_t tensor) {
    /* TorchScript's constants have no node: they belong to its code, not to a state dict. */
    return !tg_contents_tensor_fault(contents, tensor) &&
           (contents->header || contents->tensors.items[tensor].node);
}

static int64_t count_kept(const tg_contents *contents) {
    int64_t count = 0;
    for (size_t at = 0; contents->indexed && at < contents->tensors.count; at++)
        count += !contents->tensors.items[at].continues && is_kept(contents, at);
    return count;
}

/* Marks the pieces that touch a page of zeros, and returns where the file's last other byte ends. */
static uint64_t mark_zero_pages(tg_contents *contents) {
    static const uint8_t zeros[PAGE];
    _Alignas(64) uint8_t pages[16 * PAGE];
    uint64_t end = 0;
    size_t next = 0;
    for (uint64_t offset = 0; offset < contents->size; offset += PAGE) {
        uint8_t *page = pages + offset % sizeof pages;
        if (page == pages && !tg_contents_read(contents, offset, pages,
                                               (size_t)tg_bytes_least(sizeof pages, contents->size - offset)))
            return contents->size;
        size_t size = (size_t)tg_bytes_least(PAGE, contents->size - offset);
        if (memcmp(page, zeros, size) != 0) {
            while (!page[size - 1])
                size--;
            end = offset + size;
            continue;
        }
        for (; size == PAGE && next < contents->pieces.count &&
               contents->pieces.items[next].offset < offset + PAGE;
             next++) {
            tg_piece *piece = &contents->pieces.items[next];
            piece->has_zero_page = piece->size && piece->offset + piece->size > offset;
        }
    }
    return end;
}

/* A power cut or a stopped download leaves zeros where data should be, and without a checksum nothing proves
 * that they are not weights. Zeros from the middle of a tensor to the end of the file are taken for that. Any
 * others may be a new adapter, a mask or padding, so they stay, with a warning. */
static void distrust_zeros(tg_contents *contents) {
    uint64_t end = mark_zero_pages(contents);
    /* With nothing but zeros after the header, no tensor was written. */
    bool in_tensor = contents->pieces.count && end <= contents->pieces.items[0].offset;
    for (size_t at = 0; contents->size - end >= PAGE && at < contents->pieces.count; at++) {
        tg_piece *piece = &contents->pieces.items[at];
        /* A tensor's last number may well end in zero bytes. */
        in_tensor |= piece->offset < end && piece->offset + piece->size > end + 8;
        if (in_tensor && !piece->fault && piece->size && piece->offset + piece->size > end)
            piece->fault = TG_PIECE_ZEROED;
    }
}

static void release(tg_contents *contents) {
    tg_file_close(&contents->file);
    tg_contents_free(contents);
}

/* A zip describes itself twice, in its directory and in its headers, and damage may have spared either. */
static void examine(tg_contents *contents, const char *path, tg_verify_result *found) {
    static const tg_verify_options options = {0};
    tg_examine_path(contents, path, &options, false);
    if (contents->indexed && !contents->covered)
        distrust_zeros(contents);
    tg_result_conclude(found, contents, NULL);
    bool is_zip = found->format == TG_FORMAT_PYTORCH || found->format == TG_FORMAT_TORCHSCRIPT ||
                  found->format == TG_FORMAT_ZIP;
    if (!is_zip || found->sound || (contents->indexed && count_kept(contents) == found->tensors))
        return;
    tg_contents other;
    tg_examine_path(&other, path, &options, true);
    if (other.covered && count_kept(&other) > count_kept(contents)) {
        tg_verify_result second;
        tg_result_conclude(&second, &other, NULL);
        found->tensors = second.tensors;
        found->has_optimizer = second.has_optimizer;
        found->nan = second.nan;
        release(contents);
        *contents = other;
    } else {
        release(&other);
    }
}

static bool write_output(tg_contents *contents, bool as_it_is, const char *output, tg_error *error) {
    tg_durable write;
    tg_file file = TG_NO_FILE;
    if (!tg_durable_begin(&write, output, error))
        return false;
    bool ok = as_it_is ? tg_file_copy(contents->path, write.staged, error)
                       : tg_file_open(&file, write.staged, TG_OPEN_CREATE, error) &&
                             tg_rewrite(contents, file, error);
    tg_file_close(&file);
    ok = ok && tg_durable_commit(&write, error);
    tg_durable_abandon(&write);
    if (ok && contents->covered && contents->format == TG_FORMAT_SAFETENSORS)
        tg_checksum_record(output, NULL, NULL);
    return ok;
}

static tg_salvage_extent list_losses(const tg_contents *contents, bool as_it_is,
                                     tg_salvage_listener *listener, void *context) {
    tg_salvage_extent extent = TG_SALVAGE_EVERYTHING;
    for (size_t at = 0; at < contents->tensors.count; at++) {
        const tg_tensor *tensor = &contents->tensors.items[at];
        tg_piece_fault fault = tensor->continues ? TG_PIECE_INTACT : tg_contents_tensor_fault(contents, at);
        if (!tensor->continues && !as_it_is && !is_kept(contents, at)) {
            listener(context, tensor->name,
                     fault ? tg_piece_fault_description(fault) : "is a constant of the TorchScript code",
                     false);
            extent = tensor->of_optimizer && extent != TG_SALVAGE_PART ? TG_SALVAGE_WEIGHTS : TG_SALVAGE_PART;
        } else if (!tensor->continues && contents->pieces.items[tensor->piece].has_zero_page) {
            listener(context, tensor->name, "has a long run of zeros, which may be lost data", true);
        }
    }
    return extent;
}

bool tg_salvage(const char *input, const char *output, tg_salvage_listener *listener, void *context,
                tg_salvage_result *result, tg_error *error) {
    tg_file_info from, to;
    *result = (tg_salvage_result){0};
    if (!tg_file_describe(input, &from, error))
        return false;
    if (from.kind != TG_FILE_REGULAR)
        return tg_fail(error, TG_ERROR_OTHER, "%s is not a file: salvage takes one file at a time", input);
    if (tg_file_describe(output, &to, NULL) && to.device == from.device && to.inode == from.inode)
        return tg_fail(error, TG_ERROR_EXISTS, "%s is the input itself, which salvage never changes", output);

    tg_contents contents;
    examine(&contents, input, &result->input);
    bool as_it_is = result->input.sound && result->input.format != TG_FORMAT_ZIP, ok = true;
    result->kept = as_it_is ? result->input.tensors : count_kept(&contents);
    result->checked = contents.covered;
    result->flattened = !as_it_is && contents.format == TG_FORMAT_TORCHSCRIPT;
    if ((as_it_is || result->kept || (contents.indexed && !contents.tensors.count)) &&
        (ok = write_output(&contents, as_it_is, output, error)))
        result->extent = list_losses(&contents, as_it_is, listener, context);
    release(&contents);
    return ok;
}
