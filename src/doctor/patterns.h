/* The patterns that RAM and a GPU's memory are filled with. Word `i` of a block is `start + i * step`, which
 * is as cheap to check as to write. With a large odd step every word differs and looks random, so a write
 * that lands at the wrong address shows; with none, all words are alike. A pattern and its inverse put every
 * bit through both values. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t start, step;
} tg_pattern_words;

/* Even passes are random, and differ from block to block. Odd ones are solid, stripes or a walking bit. */
tg_pattern_words tg_pattern_choose(uint64_t pass, uint64_t block);
tg_pattern_words tg_pattern_invert(tg_pattern_words pattern);
static inline uint64_t tg_pattern_word(tg_pattern_words pattern, uint64_t index) {
    return pattern.start + index * pattern.step;
}

void tg_pattern_fill(uint64_t *words, size_t count, tg_pattern_words pattern);

typedef struct {
    uint64_t count; /* of wrong words; the rest is of the first */
    uint64_t index, expected, found;
} tg_mismatch;

/* `count` is a multiple of 512. Each word is read once, so an error that does not recur is still told. */
tg_mismatch tg_pattern_check(const uint64_t *words, size_t count, tg_pattern_words pattern);
