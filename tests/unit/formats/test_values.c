#include <math.h>

#include "check.h"
#include "formats/bytes.h"
#include "formats/result.h"
#include "formats/values.h"

static unsigned scan_one(tg_element element, uint64_t number, size_t place) {
    uint8_t bytes[1 + 600] = {0};
    size_t width = tg_values_width(element);
    tg_bytes_put(bytes + 1 + place % (600 / width) * width, width, number);
    return tg_values_scan(element, bytes + 1, 600);
}

static void test_every_16_bit_number_is_classed_as_the_standard_says(void) {
    for (uint32_t number = 0; number < 65536; number++) {
        uint32_t wide = number << 16;
        float value;
        memcpy(&value, &wide, 4);
        unsigned expected = isnan(value) ? TG_VALUES_NAN : isinf(value) ? TG_VALUES_INFINITY : 0;
        CHECK(scan_one(TG_ELEMENT_BF16, number, number) == expected);
        CHECK(scan_one(TG_ELEMENT_F32, wide, number) == expected);
        expected = (number >> 10 & 31) != 31 ? 0 : number & 1023 ? TG_VALUES_NAN : TG_VALUES_INFINITY;
        CHECK(scan_one(TG_ELEMENT_F16, number, number) == expected);
    }
}

static tg_tensor_set nan_in(const char *names) {
    tg_contents contents = {.format = TG_FORMAT_SAFETENSORS};
    for (size_t at = 0; names[at]; at++) {
        char name[] = {names[at], '\0'};
        CHECK(tg_contents_add_piece(&contents, (tg_piece){.values = TG_VALUES_NAN}, name, 1));
        CHECK(tg_contents_add_tensor(&contents, (tg_tensor){.piece = at}, name));
    }
    tg_verify_result result;
    tg_result_conclude(&result, &contents, NULL);
    tg_contents_free(&contents);
    return result.nan;
}

static void test_only_nan_in_another_tensor_is_new(void) {
    tg_tensor_set none = nan_in(""), earlier = nan_in("ab"), fewer = nan_in("b"), moved = nan_in("ac");
    CHECK(tg_tensor_set_adds_to(&earlier, &none) && tg_tensor_set_adds_to(&moved, &earlier));
    CHECK(!tg_tensor_set_adds_to(&earlier, &earlier) && !tg_tensor_set_adds_to(&fewer, &earlier));
}

int main(void) {
    RUN(test_every_16_bit_number_is_classed_as_the_standard_says);
    RUN(test_only_nan_in_another_tensor_is_new);
}
