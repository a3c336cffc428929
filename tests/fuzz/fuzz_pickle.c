/* The input becomes data.pkl in a good archive, so that no CRC stands between it and the pickle reader. */
#include "checkpoint_fuzz.h"
#include "formats/zip_write.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    tg_zip_writer zip = {.file = fuzz_file(NULL, 0)};
    CHECK(tg_zip_add_record(&zip, "data.pkl", bytes, size, NULL) &&
          tg_zip_add_record(&zip, "data/0", "sixteen bytes...", 16, NULL) &&
          tg_zip_add_record(&zip, "version", "3\n", 2, NULL) && tg_zip_finish(&zip, NULL));
    free(zip.records.items);
    fuzz_checkpoint("x.pt", zip.file, false);
    return 0;
}
