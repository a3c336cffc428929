#include <stdint.h>
#include <string.h>

#include "os/copy.h"

#if defined(__x86_64__) || defined(_M_X64)
#include <emmintrin.h>

enum { LINE = 64, WORTH_A_FENCE = 4096 };

void tg_copy_past_caches(void *target, const void *source, size_t size) {
    char *to = target;
    const char *from = source;
    size_t at = size < WORTH_A_FENCE ? size : (LINE - (uintptr_t)to % LINE) % LINE;
    memcpy(to, from, at);
    if (at == size)
        return;
    for (; size - at >= LINE; at += LINE)
        for (size_t part = at; part < at + LINE; part += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(to + part), _mm_loadu_si128((const __m128i *)(from + part)));
    _mm_sfence();
    memcpy(to + at, from + at, size - at);
}
#else
void tg_copy_past_caches(void *target, const void *source, size_t size) {
    memcpy(target, source, size);
}
#endif
