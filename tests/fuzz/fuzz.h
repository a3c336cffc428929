/* What every fuzz target defines, and the checks of the unit tests. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "../unit/check.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
