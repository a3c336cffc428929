/* Arithmetic on CRC-32 values, so that pieces can be summed in any order, on any thread:
 * crc(A then B) == tg_crc_shift(crc(A), size of B) ^ crc(B). */
#pragma once

#include <stdint.h>

uint32_t tg_crc_shift(uint32_t crc, uint64_t bytes);
