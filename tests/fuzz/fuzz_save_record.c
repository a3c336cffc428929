/* A save's record, with a checksum that fits. What parses must be written back to text that parses the same.
 */
#include <libdeflate.h>

#include "base/text.h"
#include "fuzz.h"
#include "store/generation_name.h"
#include "store/save.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char *record = malloc(size + 64);
    CHECK(record);
    tg_text text = tg_text_over(record, size + 64);
    tg_text_add(&text, "trainguard save 1\nfile ");
    tg_text_add_bytes(&text, (const char *)bytes, size);
    tg_text_add(&text, "\nend %08x\n",
                (unsigned)libdeflate_crc32(libdeflate_crc32(0, record, text.length), "\n", 1));
    tg_save save = {0}, again = {0};
    if (tg_save_parse(&save, record)) {
        char *written = tg_save_format(&save);
        CHECK(written && tg_save_parse(&again, written) && again.count == save.count);
        for (size_t at = 0; at < save.count; at++) {
            CHECK_TEXT(again.files[at].path, save.files[at].path);
            CHECK(!strchr(save.files[at].name, '/'));
            CHECK(tg_name_read(again.files[at].path).family == tg_name_read(save.files[at].path).family);
        }
        free(written);
    }
    tg_save_free(&save);
    tg_save_free(&again);
    free(record);
    return 0;
}
