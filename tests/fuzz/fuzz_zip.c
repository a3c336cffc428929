/* Whole files: the sniffer, the zip reader from both ends, and the legacy format. */
#include "checkpoint_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    fuzz_checkpoint("x.pt", fuzz_file(bytes, size), false);
    fuzz_checkpoint("x.pt", fuzz_file(bytes, size), true);
    return 0;
}
