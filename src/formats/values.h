/* Finds NaN and infinity among little-endian floating-point numbers, at about the speed of memory. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef enum { TG_ELEMENT_OTHER, TG_ELEMENT_F16, TG_ELEMENT_BF16, TG_ELEMENT_F32, TG_ELEMENT_F64 } tg_element;

enum { TG_VALUES_NAN = 1, TG_VALUES_INFINITY = 2 };

/* Returns an element's width in bytes, which is 1 for TG_ELEMENT_OTHER. */
size_t tg_values_width(tg_element element);
/* Returns TG_VALUES_ flags. `bytes` need no alignment; a last, partial number is left out. */
unsigned tg_values_scan(tg_element element, const uint8_t *bytes, size_t size);
