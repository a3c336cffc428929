#include "formats/sniff.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "formats/bytes.h"
#include "formats/zip.h"

static bool contains(const uint8_t *bytes, size_t size, const char *text) {
    for (size_t length = strlen(text); size >= length; bytes++, size--)
        if (memcmp(bytes, text, length) == 0)
            return true;
    return false;
}

/* `lower` is in lower case; the bytes may be in either. */
static bool starts_with(const uint8_t *bytes, size_t size, const char *lower) {
    for (; *lower; lower++, size--)
        if (!size || tolower(*bytes++) != (unsigned char)*lower)
            return false;
    return true;
}

bool tg_sniff_ends_with(const char *name, const char *suffix) {
    size_t length = strlen(name), wanted = strlen(suffix);
    return length >= wanted && starts_with((const uint8_t *)name + length - wanted, wanted, suffix);
}

bool tg_sniff_is_checkpoint_name(const char *name) {
    static const char *const suffixes[] = {".pt",          ".pth",         ".pth.tar", ".ckpt",
                                           ".safetensors", ".torchscript", ".pt2",     ".ptl"};
    /* Tokenized data sets are .bin files too. */
    static const char *const stems[] = {
        "pytorch_model", "pytorch_lora", "adapter_model", "diffusion_pytorch_model",
        "training_args", "optimizer",    "scheduler"};
    if (strncmp(name, "._", 2) == 0) /* what macOS leaves beside a file */
        return false;
    for (size_t at = 0; at < TG_COUNT(suffixes); at++)
        if (tg_sniff_ends_with(name, suffixes[at]))
            return true;
    for (size_t at = 0; at < TG_COUNT(stems); at++)
        if (tg_sniff_ends_with(name, ".bin") && tg_text_starts_with(name, stems[at]))
            return true;
    return false;
}

static tg_format sniff_text(const uint8_t *head, size_t size) {
    static const char *const pages[] = {"<!doctype html", "<html", "<head", "<body", "<!--", "<error>"};
    size_t at = starts_with(head, size, "\xEF\xBB\xBF") ? 3 : 0;
    while (at < size && isspace(head[at]))
        at++;
    if (starts_with(head + at, size - at, "version https://git-lfs.github.com/spec/"))
        return TG_FORMAT_LFS_POINTER;
    for (size_t page = 0; page < TG_COUNT(pages); page++)
        if (starts_with(head + at, size - at, pages[page]))
            return TG_FORMAT_HTML;
    /* Object stores refuse in XML. */
    bool refusal = starts_with(head + at, size - at, "<?xml") &&
                   (contains(head, size, "<Error>") || contains(head, size, "<html"));
    return refusal ? TG_FORMAT_HTML : TG_FORMAT_UNKNOWN;
}

tg_format tg_sniff(const char *name, const uint8_t *head, size_t size) {
    if (!size)
        return TG_FORMAT_EMPTY;
    /* First, since a header's length can look like the start of anything. */
    if (size > 9 && head[8] == '{' && tg_bytes_get(head, 8) < 1 << 27 && head[9] && strchr("\"} \n", head[9]))
        return TG_FORMAT_SAFETENSORS;
    bool is_zip = memcmp(head, TG_ZIP_LOCAL, size < 4 ? size : 4) == 0;
    if (size > TG_ZIP_LOCAL_SIZE && (is_zip || contains(head, 4, "PK") || contains(head, 4, "\3\4"))) {
        size_t name_size = (size_t)tg_bytes_least(tg_bytes_get(head + 26, 2), size - TG_ZIP_LOCAL_SIZE);
        if (contains(head + TG_ZIP_LOCAL_SIZE, name_size, "/data.pkl"))
            return TG_FORMAT_PYTORCH;
    }
    if (is_zip)
        return TG_FORMAT_ZIP;
    if ((head[0] == 0x80 &&
         contains(head, size < 24 ? size : 24, "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19")) ||
        starts_with(head, size, "l119547037146038801333356l"))
        return TG_FORMAT_LEGACY;
    tg_format text = sniff_text(head, size);
    if (text != TG_FORMAT_UNKNOWN)
        return text;
    if (tg_sniff_ends_with(name, ".safetensors"))
        return TG_FORMAT_SAFETENSORS;
    return size > 1 && head[0] == 0x80 && head[1] >= 2 && head[1] <= 5 ? TG_FORMAT_PICKLE : TG_FORMAT_UNKNOWN;
}
