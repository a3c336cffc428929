#include "os/copy.h"

#include <string.h>

#if defined(__SSE2__) || defined(_M_X64)
#include <emmintrin.h>

void tg_copy_uncached(void *to, const void *from, size_t size) {
    __m128i *out = to;
    const __m128i *in = from;
    for (; size >= 64; size -= 64, out += 4, in += 4) {
        __m128i first = _mm_loadu_si128(in), second = _mm_loadu_si128(in + 1);
        __m128i third = _mm_loadu_si128(in + 2), fourth = _mm_loadu_si128(in + 3);
        _mm_stream_si128(out, first);
        _mm_stream_si128(out + 1, second);
        _mm_stream_si128(out + 2, third);
        _mm_stream_si128(out + 3, fourth);
    }
    memcpy(out, in, size);
}

void tg_copy_settle(void) {
    _mm_sfence();
}
#else
void tg_copy_uncached(void *to, const void *from, size_t size) {
    memcpy(to, from, size);
}

void tg_copy_settle(void) {
}
#endif
