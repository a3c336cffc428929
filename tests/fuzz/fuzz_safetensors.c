/* The input as a file, and as a header with its length put right, which a fuzzer would seldom manage. */
#include "checkpoint_fuzz.h"
#include "formats/bytes.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    fuzz_checkpoint("x.safetensors", fuzz_file(bytes, size), false);
    uint8_t length[8], data[32] = {0, 0x7E};
    tg_bytes_put(length, 8, size);
    tg_file file = fuzz_file(length, 8);
    CHECK(tg_file_write(file, bytes, size, NULL) && tg_file_write(file, data, sizeof data, NULL));
    fuzz_checkpoint("x.safetensors", file, false);
    return 0;
}
