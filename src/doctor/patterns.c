#include "doctor/patterns.h"

enum { PIECE = 512 };

tg_pattern_words tg_pattern_choose(uint64_t pass, uint64_t block) {
    static const uint64_t odd = UINT64_C(0x9E3779B97F4A7C15);
    static const uint64_t stripes[] = {0, UINT64_C(0x5555555555555555), UINT64_C(0x3333333333333333),
                                       UINT64_C(0x00FF00FF00FF00FF)};
    uint64_t turn = pass / 2;
    if (pass % 2 == 0) {
        uint64_t step = (2 * turn + 1) * odd;
        return (tg_pattern_words){((block << 32) + 1) * step, step};
    }
    return (tg_pattern_words){turn % 8 < 4 ? stripes[turn % 4] : UINT64_C(1) << turn * 7 % 64, 0};
}

tg_pattern_words tg_pattern_invert(tg_pattern_words pattern) {
    return (tg_pattern_words){~pattern.start, 0 - pattern.step};
}

void tg_pattern_fill(uint64_t *words, size_t count, tg_pattern_words pattern) {
    uint64_t word = pattern.start;
    for (size_t i = 0; i < count; i++, word += pattern.step)
        words[i] = word;
}

tg_mismatch tg_pattern_check(const uint64_t *words, size_t count, tg_pattern_words pattern) {
    tg_mismatch first = {0};
    for (size_t at = 0; at < count; at += PIECE) {
        uint64_t wrong_bits[PIECE], any = 0, word = tg_pattern_word(pattern, at);
        for (size_t i = 0; i < PIECE; i++, word += pattern.step)
            any |= wrong_bits[i] = words[at + i] ^ word;
        for (size_t i = 0; any && i < PIECE; i++)
            if (wrong_bits[i] && first.count++ == 0) {
                first.index = at + i;
                first.expected = tg_pattern_word(pattern, first.index);
                first.found = first.expected ^ wrong_bits[i];
            }
    }
    return first;
}
