#include "formats/crc.h"

/* Polynomials modulo CRC-32's own, with the coefficient of x^0 in the highest bit. */
static uint32_t multiply(uint32_t one, uint32_t other) {
    uint32_t product = 0;
    for (; one; one <<= 1) {
        product ^= other & (0u - (one >> 31));
        other = other >> 1 ^ (0xEDB88320u & (0u - (other & 1)));
    }
    return product;
}

uint32_t tg_crc_shift(uint32_t crc, uint64_t bytes) {
    for (uint32_t power = 0x80000000u >> 8; bytes; bytes >>= 1, power = multiply(power, power))
        if (bytes & 1)
            crc = multiply(crc, power);
    return crc;
}
