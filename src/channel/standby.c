#include "channel/standby.h"

#include <string.h>

const char *tg_standby_word(const char *words, size_t size, int index) {
    const char *word = words;
    for (; word < words + size && index > 0; index--)
        word += strlen(word) + 1;
    return word < words + size ? word : NULL;
}

bool tg_standby_await_order(tg_standby_block *block) {
    uint32_t rings = block->bell;
    if (!block->order_size)
        tg_bell_wait(&block->bell, rings, 0.5);
    return block->order_size != 0;
}
